from collections.abc import Sequence
from contextlib import AbstractContextManager

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from synthetic_ct.data.batches import Batch
from synthetic_ct.model.model import CTScale
from synthetic_ct.training.losses import Loss, Losses
from synthetic_ct.training.method import MakeOptimizer, Method, Values, realism, where_covered


class ConditionalGAN(Method):
    """pix2pix: paired ``losses``, plus a discriminator that judges the MR and the CT together."""

    in_words = "a conditional GAN"

    def __init__(
        self,
        *,
        generator: nn.Module,
        discriminator: nn.Module,
        losses: Sequence[Loss],
        ct_scale: CTScale,
        optimizer: MakeOptimizer,
    ) -> None:
        super().__init__()
        self.generator = generator
        self.discriminator = discriminator
        self.losses = Losses(losses, images=("sct", "ct", "mr"))
        self.ct_scale = ct_scale
        self.optimizers = [optimizer(generator.parameters()), optimizer(discriminator.parameters())]

    def step(self, batch: Batch, autocast: AbstractContextManager) -> Values:
        mr, ct = batch["inputs"], batch["ct"]
        with autocast:
            output = where_covered(self.generator(mr).float(), batch)
        paired, each = self.losses({"sct": output, "ct": ct, "mr": mr[:, :1]})
        sct, real_ct = (self.ct_scale.picture(image) * (1 - batch["uncovered"]) for image in (output, ct))
        with autocast:
            adversarial = self._cross_entropy(mr, sct, 1)
        self.descend(self.optimizers[0], adversarial + paired)

        with autocast:
            judged = (self._cross_entropy(mr, real_ct, 1) + self._cross_entropy(mr, sct.detach(), 0)) / 2
        self.descend(self.optimizers[1], judged)
        return each | {"adversarial": adversarial, "discriminator": judged}

    def _cross_entropy(self, mr: Tensor, ct: Tensor, target: float) -> Tensor:
        scores = realism(self.discriminator, torch.cat([mr, ct], dim=1))
        return binary_cross_entropy_with_logits(scores, torch.full_like(scores, target))
