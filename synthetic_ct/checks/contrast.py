from dataclasses import dataclass

from custom_transforms.base import Data
from synthetic_ct.checks.verdict import Figure, Finding, Notes, Thresholds
from synthetic_ct.data.profile import contrast_distance


@dataclass(kw_only=True)
class Contrast(Thresholds):
    """The MR's contrast is far from the training data's, which lie at a distance of about 3."""

    review_distance: float
    fail_distance: float

    def __call__(self, case: Data) -> Notes:
        distance, inverted = (
            contrast_distance(case["profile"][name], case["cohort"])
            for name in ("contrast", "inverted_contrast")
        )
        yield Figure("contrast_distance", distance)
        yield Figure("inverted_contrast_distance", inverted)
        if inverted < self.review_distance < distance:
            yield Finding("fail", "the MR's contrast is the inverse of the training data's")
        elif distance > min(self.review_distance, self.fail_distance):
            yield Finding(
                "fail" if distance > self.fail_distance else "review",
                f"the MR's contrast is unlike the training data's (distance {distance:.1f}; 3 is usual)",
            )
