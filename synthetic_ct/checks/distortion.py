from dataclasses import dataclass

from custom_transforms.base import Data
from synthetic_ct.checks.verdict import Finding, Notes


@dataclass(kw_only=True)
class Distortion:
    """The MR's header says that its geometry was not corrected."""

    def __call__(self, case: Data) -> Notes:
        if (series := case.get("series")) and "ND" in series.frames[0].image_type:
            yield Finding("review", "the MR's header says that it has no distortion correction")
