"""Give a restored back the shape of a head. Slices alone leave it ragged, and know nothing of each other."""

from functools import partial

import cv2
import numpy as np
from scipy import ndimage

from custom_transforms.ct_body import TISSUE_ABOVE_HU
from custom_transforms.geometry.axial import AIR_HU, Axial
from custom_transforms.geometry.cut import Cut
from synthetic_ct.data.head_shape import BackView, skin_ends
from synthetic_ct.data.profile import Profile

_SMOOTHING_MM = 4.5
_NETWORK_SHARE = 0.3  # in the depth; it sees the brain and skull, which an outline does not
_FADE_MM = 15.0  # from the shape's depth to the network's, where the shape ends at the neck


def reshape_back(sct: Axial, body: Axial, cut: Cut, head_shape: Profile) -> None:
    """Stretch each column behind the cut, in place, to the depth that the rest of the ``body`` implies."""
    if not (view := BackView.of(body)):
        return
    spacing_mm, face = sct.spacing_mm[::2], np.floor(cut.last_rows)
    seen, drawn = skin_ends(body.voxels[0]), _skin_between_voxels(sct.voxels[0])
    # The skull may be too dark to count as body, so the cut's face is all that the scalp encloses.
    at_face = ndimage.binary_fill_holes(seen > face - 1) | (drawn > face + 2)
    at_face &= (drawn > face - 1) & cut.slices[:, None]
    shaped = view.completed(np.where(at_face, np.nan, seen), head_shape)

    blurred = partial(ndimage.gaussian_filter, sigma=_SMOOTHING_MM / spacing_mm, mode="nearest")
    smooth = blurred(np.nan_to_num(drawn)) / blurred(np.isfinite(drawn) * 1.0).clip(min=1e-6)
    is_shaped = np.isfinite(shaped)
    share = (ndimage.distance_transform_edt(is_shaped, spacing_mm) / _FADE_MM).clip(max=1 - _NETWORK_SHARE)
    wanted = smooth + share * np.nan_to_num(shaped - smooth)

    rows, columns = np.indices(sct.shape[1:], np.float32)
    for index in np.flatnonzero(at_face.any(axis=1)):
        start, moves = face[index] + 0.5, at_face[index]
        old, new = (np.maximum(ends[index] - start, 0.25) for ends in (drawn, wanted))
        behind = (rows - start).clip(min=0)
        source = np.where(moves, rows + (old / new - 1) * np.minimum(behind, new), rows).astype(np.float32)
        plane = np.ascontiguousarray(sct.voxels[0, index])
        sct.voxels[0, index] = cv2.remap(plane, columns, source, cv2.INTER_LINEAR, borderValue=(AIR_HU,))


def _skin_between_voxels(hu: np.ndarray) -> np.ndarray:
    """Whole voxels would stretch neighbouring columns by different amounts, and leave a comb."""
    ends = skin_ends(hu > TISSUE_ABOVE_HU)
    last = np.nan_to_num(ends).astype(int)[:, None]
    inside, outside = (
        np.take_along_axis(hu, rows.clip(max=hu.shape[1] - 1), axis=1)[:, 0] for rows in (last, last + 1)
    )
    return ends - 0.5 + ((inside - TISSUE_ABOVE_HU) / np.maximum(inside - outside, 1)).clip(0, 1)
