from collections.abc import Sequence
from contextlib import AbstractContextManager

from torch import nn

from synthetic_ct.data.batches import Batch
from synthetic_ct.training.losses import Loss, Losses
from synthetic_ct.training.method import MakeOptimizer, Method, Values, where_covered


class Paired(Method):
    """Supervised training, by ``losses`` between the synthetic CT and the registered real one."""

    in_words = "a paired loss, with no GAN"

    def __init__(self, *, generator: nn.Module, losses: Sequence[Loss], optimizer: MakeOptimizer) -> None:
        super().__init__()
        self.generator = generator
        self.losses = Losses(losses, images=("sct", "ct", "mr"))
        self.optimizers = [optimizer(generator.parameters())]

    def step(self, batch: Batch, autocast: AbstractContextManager) -> Values:
        with autocast:
            sct = where_covered(self.generator(batch["inputs"]).float(), batch)
        total, each = self.losses({"sct": sct, "ct": batch["ct"], "mr": batch["inputs"][:, :1]})
        self.descend(self.optimizers[0], total)
        return each
