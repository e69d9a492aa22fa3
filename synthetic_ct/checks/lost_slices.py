from dataclasses import dataclass

import numpy as np

from custom_transforms.base import Data
from custom_transforms.geometry.axial import Axial
from synthetic_ct.checks.verdict import Finding, Notes, Thresholds
from synthetic_ct.data.survey import outline_in

_PIXEL_MM = 4.0
_SMALLEST_BODY_MM2 = 2000


@dataclass(kw_only=True)
class LostSlices(Thresholds):
    """Slices in the body are blank, or are only noise."""

    fail_correlation: float  # of pixels 4 mm apart
    review_end_share: float  # of its largest cross-section, with which a body may end in the image
    fail_area_share: float  # of the body's cross-section above and below

    def __call__(self, case: Data) -> Notes:
        mr = Axial.of(case["mr"])
        rows, columns = np.ceil(_PIXEL_MM / mr.spacing_mm[1:]).astype(int)
        areas_mm2 = (
            outline_in(case)[:, ::rows, ::columns].sum(axis=(1, 2))
            * rows
            * columns
            * mr.spacing_mm[1:].prod()
        )
        around_mm2 = np.minimum(
            np.maximum.accumulate(areas_mm2), np.maximum.accumulate(areas_mm2[::-1])[::-1]
        )
        is_blank = (areas_mm2 < self.fail_area_share * around_mm2) & (around_mm2 > _SMALLEST_BODY_MM2)

        planes = mr.voxels[0, :, ::rows, ::columns].astype(np.float32)
        planes = planes.clip(max=np.percentile(planes, 99.5))
        planes -= planes.mean(axis=(1, 2), keepdims=True)
        products, squares = (
            (planes[:, :-1] * other).sum(axis=(1, 2)) for other in (planes[:, 1:], planes[:, :-1])
        )
        is_noise = (products <= self.fail_correlation * squares) & (around_mm2 > _SMALLEST_BODY_MM2)
        if len(lost := np.flatnonzero(is_blank | is_noise)):
            middle = (lost[len(lost) // 2], mr.shape[1] / 2, mr.shape[2] / 2)
            yield Finding(
                "fail", f"{len(lost)} slice(s) of the MR are blank or only noise", mr.position_mm(middle)
            )
        if len(in_body := np.flatnonzero(areas_mm2 > self.fail_area_share * areas_mm2.max())):
            for end in {in_body[0], in_body[-1]} - {0, mr.shape[0] - 1}:
                if areas_mm2[end] > self.review_end_share * areas_mm2.max():
                    at_mm = mr.position_mm((end, mr.shape[1] / 2, mr.shape[2] / 2))
                    yield Finding(
                        "review", "the body ends abruptly, and the slices beyond it are empty", at_mm
                    )
