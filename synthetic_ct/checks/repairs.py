from dataclasses import dataclass

import numpy as np

from custom_transforms.base import Data
from custom_transforms.geometry.axial import Axial
from synthetic_ct.checks.place import peak_mm
from synthetic_ct.checks.verdict import Figure, Finding, Notes, Thresholds


@dataclass(kw_only=True)
class Repairs(Thresholds):
    """Tissue was inferred where the MR has no signal, other than behind a head that was restored."""

    review_mm2: float  # in any one slice

    def __call__(self, case: Data) -> Notes:
        repaired = Axial.of(case["repaired"]) if "repaired" in case else None
        areas_mm2 = (
            np.count_nonzero(repaired.voxels[0], axis=(1, 2)) * repaired.spacing_mm[1:].prod()
            if repaired
            else np.zeros(1)
        )
        yield Figure("repaired_mm2", areas_mm2.max())
        if repaired and areas_mm2.max() > self.review_mm2:
            yield Finding(
                "review",
                f"tissue was inferred over {areas_mm2.max() / 100:.0f} cm² where the MR has no signal, "
                "as metal, a saturation band or the edge of the scan leaves",
                peak_mm(repaired),
            )
