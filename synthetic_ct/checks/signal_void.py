from dataclasses import dataclass

from custom_transforms.base import Data
from synthetic_ct.checks.verdict import Figure, Finding, Notes, Thresholds


@dataclass(kw_only=True)
class SignalVoid(Thresholds):
    """The MR has a void that is wider than ``review_mm``, and ``review_factor`` times any in training."""

    review_mm: float
    review_factor: float

    def __call__(self, case: Data) -> Notes:
        # Lungs in training would hide metal from the first.
        voids_mm = {name: case["profile"][name] for name in ("void_mm", "lower_void_mm")}
        yield from (Figure(*void) for void in voids_mm.items())
        for name, void_mm in voids_mm.items():
            if void_mm > max(self.review_mm, self.review_factor * case["cohort"][name][1]):
                yield Finding("review", f"the MR has a signal void {void_mm:.0f} mm across, as metal leaves")
                return
