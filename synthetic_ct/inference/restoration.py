from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from custom_transforms.axial import AIR_HU, Axial, last_row
from custom_transforms.base import require_number
from custom_transforms.ct_body import TISSUE_ABOVE_HU
from custom_transforms.cut_detection import Cut, find_cut
from custom_transforms.mr_body import mr_body
from custom_transforms.neck import neck_and_jaw_mm

_HEAD_RADIUS_MM = 85.0
_SKIN_MM = 2.0  # skin gives little signal, so it may lie just outside the MR's outline


@dataclass(frozen=True)
class Restoration:
    restored_slices: int = 0
    restored_depth_mm: float = 0.0
    unrestored_slices: int = 0  # cut off too, but below the head
    restored_share: float = 1.0  # of what a round head would have behind so wide a cut
    cut: Cut | None = None  # of the restored slices


@dataclass(kw_only=True)
class RestoreWhereCut:
    """Keep what a network added behind the head slices that are cut off, and nothing behind any other.

    The head is all above the neck, or above ``head_above_mm`` where that is set.
    """

    head_above_mm: float | None = None

    def __post_init__(self) -> None:
        if self.head_above_mm is not None:
            require_number("head_above_mm", self.head_above_mm, low=-1e4, high=1e4)

    def __call__(self, sct: Axial, mr: Axial) -> Restoration:
        """Edit ``sct``, which lies on the MR's grid with more rows behind."""
        _, row_mm, column_mm = mr.spacing_mm
        body = mr_body(mr)
        cut = find_cut(mr, body)
        head_above_mm = self.head_above_mm
        if head_above_mm is None:
            head_above_mm = neck_and_jaw_mm(Axial(body[None], mr.affine))[0]
        restored = cut.slices & (mr.slice_levels_mm >= head_above_mm)

        back = ndimage.maximum_filter1d(last_row(body), 2 * round(_SKIN_MM / column_mm) + 1, axis=1)
        back = np.where(back >= 0, back, back.max(axis=1, keepdims=True))
        back = np.minimum(back + round(_SKIN_MM / row_mm), mr.shape[1] - 1)
        rows = np.arange(sct.shape[1])[:, None]
        for index in np.flatnonzero(~restored):
            sct.voxels[0, index][rows > back[index]] = AIR_HU

        depth_mm, share = 0.0, 1.0
        if restored.any():
            new_back = last_row(sct.voxels[0, restored] > TISSUE_ABOVE_HU)
            depth_mm = (new_back - cut.last_rows[restored])[new_back >= 0].max(initial=0) * row_mm
            at_face = last_row(body[restored]) >= cut.last_rows[restored] - 2
            expected_mm2 = ((at_face.sum(axis=1) * column_mm) ** 3).sum() / (12 * _HEAD_RADIUS_MM)
            added_mm2 = (new_back - cut.last_rows[restored])[at_face].clip(min=0).sum() * row_mm * column_mm
            share = float(added_mm2 / max(expected_mm2, 1))
        counts = int(restored.sum()), round(float(depth_mm), 1), int((cut.slices & ~restored).sum())
        return Restoration(*counts, share, Cut(np.where(restored[:, None], cut.last_rows, np.nan)))
