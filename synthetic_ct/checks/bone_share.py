from dataclasses import dataclass

from custom_transforms.base import Data
from custom_transforms.geometry.axial import Axial
from synthetic_ct.checks.verdict import Figure, Finding, Notes, Thresholds
from synthetic_ct.data.profile import bone_share


@dataclass(kw_only=True)
class BoneShare(Thresholds):
    """The result has no bone, or by some factor less or more than any CT in training."""

    review_less_factor: float
    review_more_factor: float
    fail_more_factor: float

    def __call__(self, case: Data) -> Notes:
        (low, high), share = case["cohort"]["bone_share"], bone_share(Axial.of(case["sct"]))
        yield Figure("bone_share", share)
        fails = share == 0 < low or share > self.fail_more_factor * high
        if fails or share * self.review_less_factor <= low or share > self.review_more_factor * high:
            yield Finding(
                "fail" if fails else "review",
                f"{share:.1%} of it is bone, and {low:.1%} to {high:.1%} was in training",
            )
