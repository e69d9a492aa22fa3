from dataclasses import dataclass

from custom_transforms.base import Data
from custom_transforms.geometry.axial import Axial
from synthetic_ct.checks.expected_error import expects_to_cope
from synthetic_ct.checks.verdict import Figure, Finding, Notes, Thresholds
from synthetic_ct.data.profile import Profile, contrast_distance, mr_profile


@dataclass(kw_only=True)
class Contrast(Thresholds):
    """The MR's contrast is far from the training data's, which lie at a distance of about 3.

    Up to ``trusted_distance``, each verdict is a step milder for a model that expects to cope.
    """

    review_distance: float
    fail_distance: float
    trusted_distance: float

    def __call__(self, case: Data) -> Notes:
        distance, inverted = _distances(case["profile"], case["cohort"])
        yield Figure("contrast_distance", distance)
        yield Figure("inverted_contrast_distance", inverted)
        if distance <= min(self.review_distance, self.fail_distance):
            return
        if case["has_error_map"]:  # the profile rests on its outline, which an inverted MR misleads
            inverted = min(inverted, _distances(mr_profile(Axial.of(case["mr"])), case["cohort"])[1])
        copes = expects_to_cope(case) and distance < self.trusted_distance
        if inverted < self.review_distance < distance:
            yield Finding("fail", "the MR's contrast is the inverse of the training data's")
        elif distance > self.fail_distance or not copes:
            yield Finding(
                "fail" if distance > self.fail_distance and not copes else "review",
                f"the MR's contrast is unlike the training data's (distance {distance:.1f}, usually 3)",
            )


def _distances(profile: Profile, cohort: Profile) -> list[float]:
    return [contrast_distance(profile[name], cohort) for name in ("contrast", "inverted_contrast")]
