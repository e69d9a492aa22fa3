from dataclasses import dataclass

import numpy as np

from custom_transforms.base import Data, KeyedTransform, Keys, require_number
from custom_transforms.geometry.axial import Axial

_LARGEST_HEAD_MM2 = 40_000  # a larger cross-section is the shoulders
_SMALLEST_HEAD_MM2 = 10_000
_NECK_SHARE = 0.7  # of the head's largest cross-section
_THICK_NECK_SHARE = 0.95  # counts as a neck only with shoulders below it
_JAW_SHARE = 0.2  # of the way from the neck's cross-section to the head's


@dataclass(kw_only=True, eq=False)
class FindHeadd(KeyedTransform):
    """Add ``head_above_mm``, the superior coordinate of the mandible's lower edge, from a body mask.

    It is −inf where no neck is in view. A number in ``head_above_mm`` is used instead of the search.
    """

    keys: Keys = ("body",)
    head_above_mm: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.head_above_mm is not None:
            require_number("head_above_mm", self.head_above_mm, low=-1e4, high=1e4)

    def __call__(self, data: Data) -> Data:
        if self.head_above_mm is not None:
            return {**data, "head_above_mm": self.head_above_mm}
        return {**data, "head_above_mm": neck_and_jaw_mm(Axial.of(data[self.keys[0]]))[1]}


def neck_and_jaw_mm(body: Axial) -> tuple[float, float]:
    """The superior coordinates of the narrowest part of the neck, and of where the jaw widens it."""
    slice_mm, row_mm, column_mm = body.spacing_mm
    area_mm2 = np.array([np.count_nonzero(plane) for plane in body.voxels[0]]) * row_mm * column_mm
    largest_above_mm2 = np.maximum.accumulate(area_mm2[::-1])[::-1]
    below_head = (area_mm2 > 0) & (largest_above_mm2 > _SMALLEST_HEAD_MM2)
    below_head &= largest_above_mm2 < _LARGEST_HEAD_MM2
    share = np.divide(area_mm2, largest_above_mm2, out=np.ones_like(area_mm2), where=below_head)
    neck = int(share.argmin())
    has_shoulders = area_mm2[:neck].max(initial=0) > 1.2 * largest_above_mm2[neck]
    if share[neck] > (_THICK_NECK_SHARE if has_shoulders else _NECK_SHARE):
        return -np.inf, -np.inf
    jaw = neck + int((share[neck:] > share[neck] + _JAW_SHARE * (1 - share[neck])).argmax())
    lower_faces_mm = body.slice_levels_mm - slice_mm / 2
    return float(lower_faces_mm[neck]), float(lower_faces_mm[jaw])
