from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from custom_transforms.base import Data, require_number
from custom_transforms.ct_body import TISSUE_ABOVE_HU, outline_of
from custom_transforms.geometry.axial import AIR_HU, Axial, last_row
from custom_transforms.geometry.cut import Cut
from custom_transforms.geometry.grid import without_zeroed_back
from synthetic_ct.data.survey import head_cut, outline_in

_HEAD_RADIUS_MM = 85.0


@dataclass(frozen=True)
class Restoration:
    restored_slices: int = 0
    restored_depth_mm: float = 0.0
    unrestored_slices: int = 0  # cut off too, but below the head
    restored_share: float = 1.0  # of what a round head would have behind so wide a cut


@dataclass(kw_only=True)
class RestoreWhereCut:
    """Keep what a network added behind the head slices that are cut off, and nothing behind any other.

    The head is all above the neck, or above ``head_above_mm`` where that is set. The case gains its
    ``restoration``, and a mask of what was ``inferred``.
    """

    head_above_mm: float | None = None
    skin_mm: float = 2.0  # skin gives little signal, so it may lie just outside the MR's outline

    def __post_init__(self) -> None:
        require_number("skin_mm", self.skin_mm, low=0, high=20)
        if self.head_above_mm is not None:
            require_number("head_above_mm", self.head_above_mm, low=-1e4, high=1e4)

    def __call__(self, case: Data) -> Data:
        mr, sct = without_zeroed_back(Axial.of(case["mr"])), Axial.of(case["sct"])
        _, row_mm, column_mm = mr.spacing_mm
        body, cut = outline_in(case), head_cut(case, self.head_above_mm)
        restored = cut.slices

        back = ndimage.maximum_filter1d(last_row(body), 2 * round(self.skin_mm / column_mm) + 1, axis=1)
        back = np.where(back >= 0, back, back.max(axis=1, keepdims=True))
        back = np.minimum(back + round(self.skin_mm / row_mm), mr.shape[1] - 1)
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
        unrestored = int((Cut(case["cut_rows"]).slices & ~restored).sum())
        done = Restoration(int(restored.sum()), round(float(depth_mm), 1), unrestored, share)
        case = case | {"sct": sct.image(), "restoration": done}
        if done.restored_depth_mm:
            inferred = outline_of(sct.voxels[0]) & cut.region(sct.shape[1])
            case["inferred"] = Axial(inferred[None], sct.affine).image()
        return case
