from dataclasses import dataclass

from custom_transforms.base import Data
from synthetic_ct.checks.verdict import Figure, Finding, Notes, Thresholds

_SIZES = {
    "area_cm2": ("body's cross-section", "cm²"),
    "pixel_mm": ("pixel size", "mm"),
    "slice_mm": ("slice spacing", "mm"),
}


@dataclass(kw_only=True)
class Sizes(Thresholds):
    """The body or its voxels are unlike those of training, by some factor. Finer voxels do no harm."""

    review_factor: float
    fail_area_factor: float

    def __call__(self, case: Data) -> Notes:
        for name, (what, unit) in _SIZES.items():
            (low, high), value = case["cohort"][name], case["profile"][name]
            yield Figure(name, value)
            factor = max(low / value if name == "area_cm2" else 0, value / high)
            fails = name == "area_cm2" and factor > self.fail_area_factor
            is_learnt = (
                name != "area_cm2" and case["has_error_map"]
            )  # its error map says what coarse voxels cost
            if fails or (factor > self.review_factor and not is_learnt):
                yield Finding(
                    "fail" if fails else "review",
                    f"the {what} is {value:.3g} {unit}, and was {low:.3g} to {high:.3g} in training",
                )
