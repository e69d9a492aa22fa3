from collections.abc import Callable
from contextlib import AbstractContextManager

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from custom_transforms.base import require_number
from synthetic_ct.data.batches import Batch
from synthetic_ct.inference.model import CTScale
from synthetic_ct.training.method import Losses, MakeOptimizer, Method, verdict, where_covered


class ConditionalGAN(Method):
    """pix2pix: a paired ``loss``, plus a discriminator that judges the MR and the CT together."""

    def __init__(
        self,
        *,
        generator: nn.Module,
        discriminator: nn.Module,
        loss: Callable[[Tensor, Tensor], Tensor],
        ct_scale: CTScale,
        optimizer: MakeOptimizer,
        loss_weight: float = 100.0,
    ) -> None:
        super().__init__()
        require_number("loss_weight", loss_weight, low=0)
        self.generator = generator
        self.discriminator = discriminator
        self.loss = loss
        self.loss_weight = loss_weight
        self.ct_scale = ct_scale
        self.optimizers = [optimizer(generator.parameters()), optimizer(discriminator.parameters())]

    def step(self, batch: Batch, autocast: AbstractContextManager) -> Losses:
        mr, ct = batch["mr"], batch["ct"]
        with autocast:
            output = where_covered(self.generator(mr).float(), batch)
        paired = self.loss(output, ct)
        sct, real_ct = (self.ct_scale.picture(image) * (1 - batch["uncovered"]) for image in (output, ct))
        with autocast:
            adversarial = self._cross_entropy(mr, sct, 1)
        self.descend(self.optimizers[0], adversarial + self.loss_weight * paired)

        with autocast:
            judged = (self._cross_entropy(mr, real_ct, 1) + self._cross_entropy(mr, sct.detach(), 0)) / 2
        self.descend(self.optimizers[1], judged)
        return {"paired": paired, "adversarial": adversarial, "discriminator": judged}

    def _cross_entropy(self, mr: Tensor, ct: Tensor, target: float) -> Tensor:
        scores = verdict(self.discriminator, torch.cat([mr, ct], dim=1))
        return binary_cross_entropy_with_logits(scores, torch.full_like(scores, target))
