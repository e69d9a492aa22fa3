from dataclasses import dataclass

from custom_transforms.base import Data
from custom_transforms.ct_body import outline_of
from custom_transforms.geometry.axial import Axial
from custom_transforms.geometry.grid import without_zeroed_back
from custom_transforms.geometry.overlap import dice
from synthetic_ct.checks.verdict import Figure, Finding, Notes, Thresholds
from synthetic_ct.data.profile import some_slices


@dataclass(kw_only=True)
class Outline(Thresholds):
    """The result's outline disagrees with the MR's, as far as the MR reaches."""

    review_dice: float
    fail_dice: float

    def __call__(self, case: Data) -> Notes:
        rows = without_zeroed_back(Axial.of(case["mr"])).shape[1]
        sct, body = (some_slices(Axial.of(case[key])).voxels[0, :, :rows] for key in ("sct", "mr_outline"))
        overlap = dice(outline_of(sct), body, if_empty=0.0)
        yield Figure("outline_dice", overlap)
        if overlap < max(self.review_dice, self.fail_dice):
            yield Finding(
                "fail" if overlap < self.fail_dice else "review",
                f"its outline disagrees with the MR's (Dice {overlap:.2f})",
            )
