from collections.abc import Callable
from contextlib import AbstractContextManager

from torch import Tensor, nn

from synthetic_ct.data.batches import Batch
from synthetic_ct.training.method import Losses, MakeOptimizer, Method, where_covered, with_contour


class Paired(Method):
    """Supervised training, by a loss between the synthetic CT and the registered real one."""

    def __init__(
        self, *, generator: nn.Module, loss: Callable[[Tensor, Tensor], Tensor], optimizer: MakeOptimizer
    ) -> None:
        super().__init__()
        self.generator = generator
        self.loss = loss
        self.optimizers = [optimizer(generator.parameters())]

    def step(self, batch: Batch, autocast: AbstractContextManager) -> Losses:
        with autocast:
            sct = self.generator(with_contour(batch["mr"], batch.get("contour")))
        loss = self.loss(where_covered(sct.float(), batch), batch["ct"])
        self.descend(self.optimizers[0], loss)
        return {"paired": loss}
