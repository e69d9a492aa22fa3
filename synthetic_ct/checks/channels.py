from dataclasses import dataclass

from custom_transforms.base import Data
from synthetic_ct.checks.verdict import Figure, Finding, Notes, Thresholds
from synthetic_ct.data.channels import mix_ups
from synthetic_ct.data.profile import contrast_distance


@dataclass(kw_only=True)
class Channels(Thresholds):
    """A channel is not the image that training had under its name."""

    review_distance: float  # of its contrast, as for the MR's
    fail_distance: float
    review_swapped_share: float  # of the body, in which water and fat are swapped

    def __call__(self, case: Data) -> Notes:
        profile, cohort = case.get("channel_profile", {}), case["cohort"].get("channels", {})
        yield from (Finding("fail", problem) for problem in mix_ups(profile, cohort))
        for name in list(profile)[1:]:
            distance = contrast_distance(profile[name]["contrast"], cohort[name])
            yield Figure(f"{name}_contrast_distance", distance)
            if distance > min(self.review_distance, self.fail_distance):
                yield Finding(
                    "fail" if distance > self.fail_distance else "review",
                    f"the contrast of its {name} is unlike the training data's (distance {distance:.1f})",
                )
        if (share := case.get("swapped_share")) is not None:
            yield Figure("swapped_share", share)
            if share > self.review_swapped_share:
                yield Finding("review", f"its mr_water and mr_fat look swapped in {share:.0%} of the body")
