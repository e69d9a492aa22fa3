from dataclasses import dataclass
from functools import cache
from typing import Any

import cv2
import numpy as np

from custom_transforms.base import Data, require_number
from custom_transforms.ct_body import TISSUE_ABOVE_HU
from custom_transforms.geometry.axial import AIR_HU, Axial
from custom_transforms.geometry.morphology import box, convex_hull
from custom_transforms.geometry.opening import SCALP_CONTRAST, is_cut_off, skin_contrast_at, vault, views
from custom_transforms.geometry.resampling import resample
from custom_transforms.mr_body import tissue_threshold

_CORE_MM = 4.0  # what is thinner is skin, on which the MR and the network may differ
_HOLE_MM = 12.0
_ABOVE_NOISE = 3.0
_FAINT_SHARE = 0.2  # of the signal from which a voxel counts as body


@dataclass(kw_only=True)
class DropGrowth:
    """Erase what a network that learnt to repair has added to a body that lacks nothing.

    Such a network takes anatomy that it never saw for a damaged form of what it did. So a piece outside the
    MR's outline stays only if it has signal, fills a hole, lies on a side that is cut off, or is inside a
    contour. With ``has_scalp`` the body is a head, and a piece also stays where the vault has no scalp.
    """

    skin_mm: float = 2.0
    has_scalp: bool = False

    def __post_init__(self) -> None:
        require_number("skin_mm", self.skin_mm, low=0, high=20)

    def __call__(self, case: Data) -> Data:
        if not case.get("has_error_map"):
            return case
        sct, mr, seen = (Axial.of(case[key]) for key in ("sct", "mr", "mr_outline"))
        kept = [_on_grid(Axial.of(case[key]), sct) for key in ("inferred", "contour") if key in case]
        skin, core, hole = (box(mm, *sct.spacing_mm[1:]) for mm in (2 * self.skin_mm, _CORE_MM, _HOLE_MM))
        step, rows = max(1, int(_CORE_MM / sct.spacing_mm[0])), min(seen.shape[1], sct.shape[1])
        in_vault, faint = (
            vault(seen) & self.has_scalp,
            cache(lambda: _FAINT_SHARE * tissue_threshold(mr.voxels[0])),
        )
        cut_off = cache(lambda side: is_cut_off(*views(mr.every(step), seen.every(step))[side]))

        for index in range(sct.shape[0]):
            plane, inside = sct.voxels[0, index], np.zeros(sct.shape[1:], np.uint8)
            inside[:rows] = seen.voxels[0, index, :rows]
            is_free = cv2.dilate(inside, skin) == 0
            for mask in kept:
                is_free &= ~mask[index]
            added = (is_free & (plane > TISSUE_ABOVE_HU)).view(np.uint8)
            if not added.any() or not cv2.countNonZero(thick := cv2.erode(added, core)):
                continue
            signal = np.zeros(plane.shape, np.float32)
            signal[:rows] = mr.voxels[0, index, :rows]
            air = signal[::4, ::4][(is_free & (added == 0) & (signal != 0))[::4, ::4]]
            least = max(_ABOVE_NOISE * float(np.median(air)) if len(air) else 0, faint())
            in_hole, pieces = (
                cv2.erode(added & convex_hull(inside), hole) > 0,
                cv2.connectedComponents(added)[1],
            )
            stays = np.zeros(plane.shape, np.uint8)
            for piece in (pieces == number for number in np.unique(pieces[thick > 0])):
                if (
                    signal[piece].mean() > least
                    or in_hole[piece].any()
                    or (
                        in_vault[index]
                        and skin_contrast_at(piece, signal, inside > 0, sct.spacing_mm[1:].mean())
                        < SCALP_CONTRAST
                    )
                    or any(
                        piece[beyond].any() and cut_off(side)[index // step]
                        for side, beyond in _beyond(inside).items()
                    )
                ):
                    stays |= piece
            plane[is_free & (cv2.dilate(stays, core) == 0)] = AIR_HU
        return case | {"sct": sct.image()}


def _on_grid(mask: Axial, grid: Axial) -> np.ndarray:
    return resample(mask, grid.affine, grid.shape).voxels[0].astype(bool, copy=False)


def _beyond(mask: np.ndarray) -> dict[str, Any]:
    """The index of what lies beyond each side."""
    column, row, width, height = cv2.boundingRect(mask)
    return {
        "posterior": np.s_[row + height :],
        "anterior": np.s_[:row],
        "left": np.s_[:, column + width :],
        "right": np.s_[:, :column],
    }
