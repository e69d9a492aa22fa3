from dataclasses import dataclass
from functools import cache
from typing import Any

import cv2
import numpy as np

from custom_transforms.base import Data, require_number
from custom_transforms.ct_body import TISSUE_ABOVE_HU
from custom_transforms.geometry.axial import AIR_HU, Axial
from custom_transforms.geometry.morphology import box
from custom_transforms.geometry.opening import is_cut_off, vault, views
from custom_transforms.geometry.resampling import resample

_CORE_MM = 4.0  # what is thinner is skin, on which the MR and the network may differ
_HOLE_MM = 12.0


@dataclass(kw_only=True)
class DropGrowth:
    """Erase what a network that learnt to repair has added to a body that lacks nothing.

    Such a network takes anatomy that it never saw for a damaged form of what it did. So a piece outside the
    MR's outline stays only if it fills a hole, lies on a side that is cut off, or is inside a contour.
    With ``trust_vault``, the slices through a skull's vault keep all theirs.
    """

    skin_mm: float = 2.0
    trust_vault: bool = False

    def __post_init__(self) -> None:
        require_number("skin_mm", self.skin_mm, low=0, high=20)

    def __call__(self, case: Data) -> Data:
        if not case.get("has_error_map"):
            return case
        sct, mr, seen = (Axial.of(case[key]) for key in ("sct", "mr", "mr_outline"))
        kept = [_on_grid(Axial.of(case[key]), sct) for key in ("inferred", "contour") if key in case]
        skin, core, hole = (box(mm, *sct.spacing_mm[1:]) for mm in (2 * self.skin_mm, _CORE_MM, _HOLE_MM))
        step, rows = max(1, int(_CORE_MM / sct.spacing_mm[0])), min(seen.shape[1], sct.shape[1])
        cut_off = cache(lambda side: is_cut_off(*views(mr.every(step), seen.every(step))[side]))

        for index in np.flatnonzero(~vault(seen)) if self.trust_vault else range(sct.shape[0]):
            plane, inside = sct.voxels[0, index], np.zeros(sct.shape[1:], np.uint8)
            inside[:rows] = seen.voxels[0, index, :rows]
            is_free = cv2.dilate(inside, skin) == 0
            for mask in kept:
                is_free &= ~mask[index]
            added = (is_free & (plane > TISSUE_ABOVE_HU)).view(np.uint8)
            if not cv2.countNonZero(cv2.erode(added, core)):
                continue
            is_wanted = cv2.erode(added & _hull(inside), hole)
            for side, beyond in _beyond(inside).items():
                if added[beyond].any() and cut_off(side)[index // step]:
                    is_wanted[beyond] |= added[beyond]
            pieces = cv2.connectedComponents(added)[1]
            stays = np.isin(pieces, np.unique(pieces[is_wanted > 0])).view(np.uint8)
            plane[is_free & (cv2.dilate(stays, core) == 0)] = AIR_HU
        return case | {"sct": sct.image()}


def _on_grid(mask: Axial, grid: Axial) -> np.ndarray:
    return resample(mask, grid.affine, grid.shape).voxels[0].astype(bool, copy=False)


def _hull(mask: np.ndarray) -> np.ndarray:
    points = cv2.findNonZero(mask)
    return mask if points is None else cv2.fillConvexPoly(mask.copy(), cv2.convexHull(points), (1,))


def _beyond(mask: np.ndarray) -> dict[str, Any]:
    """The index of what lies beyond each side."""
    column, row, width, height = cv2.boundingRect(mask)
    return {
        "posterior": np.s_[row + height :],
        "anterior": np.s_[:row],
        "left": np.s_[:, column + width :],
        "right": np.s_[:, :column],
    }
