from contextlib import AbstractContextManager
from itertools import chain

from torch import Tensor, nn
from torch.nn.functional import l1_loss

from custom_transforms.base import require_number
from synthetic_ct.data.batches import Batch
from synthetic_ct.errors import InputError
from synthetic_ct.training.method import Losses, MakeOptimizer, Method, verdict, with_contour


class CompCycleGAN(Method):
    """The Comp-cycleGAN: a cycleGAN whose MR side is the complete MR, though its input is truncated.

    ``real_mr`` names the image that the cycle must return to and that the MR discriminator takes as
    real. With ``mr``, the input itself, this is a plain cycleGAN.
    """

    needs_pairs = False

    def __init__(
        self,
        *,
        mr_to_ct: nn.Module,
        ct_to_mr: nn.Module,
        ct_discriminator: nn.Module,
        mr_discriminator: nn.Module,
        optimizer: MakeOptimizer,
        cycle_weight: float = 10.0,
        identity_weight: float = 5.0,
        real_mr: str = "complete_mr",
    ) -> None:
        super().__init__()
        require_number("cycle_weight", cycle_weight, low=0)
        require_number("identity_weight", identity_weight, low=0)
        if real_mr not in ("complete_mr", "mr"):
            raise InputError(f"real_mr must be complete_mr or mr, not {real_mr!r}")
        self.generator = mr_to_ct
        self.ct_to_mr = ct_to_mr
        self.ct_discriminator = ct_discriminator
        self.mr_discriminator = mr_discriminator
        self.cycle_weight = cycle_weight
        self.identity_weight = identity_weight
        self.real_mr = real_mr
        self.optimizers = [
            optimizer(chain(mr_to_ct.parameters(), ct_to_mr.parameters())),
            optimizer(chain(ct_discriminator.parameters(), mr_discriminator.parameters())),
        ]

    def step(self, batch: Batch, autocast: AbstractContextManager) -> Losses:
        truncated_mr, real_mr, ct = batch["mr"], batch[self.real_mr], batch["ct"]
        contour, ct_contour = batch.get("contour"), batch.get("ct_contour")
        mr_to_ct, ct_to_mr, d_ct, d_mr = (
            self.generator,
            self.ct_to_mr,
            self.ct_discriminator,
            self.mr_discriminator,
        )

        with autocast:
            sct, smr = mr_to_ct(with_contour(truncated_mr, contour)), ct_to_mr(ct)
            cycle = l1_loss(ct_to_mr(sct), real_mr) + l1_loss(mr_to_ct(with_contour(smr, ct_contour)), ct)
            adversarial = _least_squares(d_ct, sct, 1) + _least_squares(d_mr, smr, 1)
            identity = l1_loss(mr_to_ct(with_contour(ct, ct_contour)), ct) + l1_loss(
                ct_to_mr(real_mr), real_mr
            )
        self.descend(
            self.optimizers[0], self.cycle_weight * cycle + adversarial + self.identity_weight * identity
        )

        with autocast:
            ct_judged = (_least_squares(d_ct, ct, 1) + _least_squares(d_ct, sct.detach(), 0)) / 2
            mr_judged = (_least_squares(d_mr, real_mr, 1) + _least_squares(d_mr, smr.detach(), 0)) / 2
        self.descend(self.optimizers[1], ct_judged + mr_judged)

        return {
            "cycle": cycle,
            "adversarial": adversarial,
            "identity": identity,
            "d_ct": ct_judged,
            "d_mr": mr_judged,
        }


def _least_squares(discriminator: nn.Module, images: Tensor, target: float) -> Tensor:
    return (verdict(discriminator, images) - target).square().mean()
