from collections.abc import Sequence
from contextlib import AbstractContextManager

import torch
from torch import Tensor, nn
from torch.nn.functional import poisson_nll_loss

from custom_transforms.base import require_number
from synthetic_ct.data.batches import Batch
from synthetic_ct.model.model import ERROR_UNIT_HU, CTScale
from synthetic_ct.training.losses import Loss, Losses
from synthetic_ct.training.method import MakeOptimizer, Method, Values, where_covered

_LEAST_TISSUE_HU = -120
_TILT_RATE, _MOST_TILT = 0.003, 0.4


class Paired(Method):
    """Supervised training, by ``losses`` between the synthetic CT and the registered real one.

    Given the ``ct_scale``, a generator with an error map learns it too, at ``error_weight``.

    L1 is least at the median, which loses thin bone. With ``unbiased``, too little density costs 1 + tilt
    times as much, and too much 1 − tilt times. The tilt is adjusted until the mean error is zero.
    """

    in_words = "a paired loss, with no GAN"
    tilt: Tensor

    def __init__(
        self,
        *,
        generator: nn.Module,
        losses: Sequence[Loss],
        optimizer: MakeOptimizer,
        ct_scale: CTScale | None = None,
        error_weight: float = 0.02,
        unbiased: bool = False,
    ) -> None:
        super().__init__()
        require_number("error_weight", error_weight, low=0)
        self.generator = generator
        self.losses = Losses(losses, images=("sct", "ct", "mr"))
        self.ct_scale = ct_scale
        self.error_weight = error_weight
        self.takes_mr_alone = ct_scale is not None and ct_scale.channels == 1
        self.unbiased = unbiased and self.takes_mr_alone  # levels have no mean
        self.register_buffer("tilt", torch.zeros(()))
        self.optimizers = [optimizer(generator.parameters())]

    def step(self, batch: Batch, autocast: AbstractContextManager) -> Values:
        with autocast:
            output = self.generator(batch["inputs"]).float()
        if self.ct_scale and batch["lacks_ct"].any():
            batch = batch | {
                "uncovered": batch["uncovered"] + _is_tissue_enough(output, batch, self.ct_scale)
            }
        output = where_covered(output, batch)
        sct = output[:, : self.ct_scale.channels] if self.ct_scale else output
        total, each = self.losses({"sct": sct, "ct": batch["ct"], "mr": batch["inputs"][:, :1]})
        if self.unbiased:
            total = total + self._tilted(total.detach(), sct, batch)
        if self.ct_scale and output.shape[1] > sct.shape[1]:
            # This loss is least at the mean error, and heeds large errors most, as an MAE does.
            error = self.ct_scale.error_hu(sct.detach(), batch["ct"]) / ERROR_UNIT_HU
            expected = torch.where(batch["lacks_ct"], output[:, -1:].detach(), output[:, -1:])
            each["error_map"] = poisson_nll_loss(expected.clamp(max=8), error)
            total = total + self.error_weight * each["error_map"]
        self.descend(self.optimizers[0], total)
        return each

    def _tilted(self, loss: Tensor, sct: Tensor, batch: Batch) -> Tensor:
        shortfall = batch["ct"] - sct
        with torch.no_grad():
            # Not in the true body alone, which would count the skin that is missed and not what is added.
            known = shortfall * ((batch["uncovered"] == 0) & ~batch["lacks_ct"])
            self.tilt += _TILT_RATE * known.sum() / known.abs().sum().clamp(min=1e-9)
            self.tilt.clamp_(-_MOST_TILT, _MOST_TILT)
            as_l1 = loss / shortfall.abs().mean().clamp(min=1e-9)
        return self.tilt * as_l1 * shortfall.mean()


def _is_tissue_enough(output: Tensor, batch: Batch, scale: CTScale) -> Tensor:
    """The CT of an MR alone says no more than that its body is at least as dense as fat."""
    least_hu = torch.minimum(scale.to_hu(output.detach()[:, :1]), scale.to_hu(batch["ct"]))
    return batch["lacks_ct"] & (least_hu > _LEAST_TISSUE_HU)
