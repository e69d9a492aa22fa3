from itertools import product

import numpy as np

from custom_transforms.geometry.axial import AXIAL_DIRECTIONS, Axial


def patient_grid(
    image: Axial, spacing_mm: float, *, slice_mm: float | None = None, room_behind_mm: float = 0
) -> tuple[np.ndarray, list[int]]:
    """The affine and shape of a grid along the patient's axes that holds ``image``."""
    corners = np.array(list(product(*[(-0.5, size - 0.5) for size in image.shape], [1])))
    corners_mm = corners @ image.affine[:3].T @ AXIAL_DIRECTIONS
    extent_mm = np.ptp(corners_mm, axis=0) + np.array([0, room_behind_mm, 0])
    steps_mm = np.minimum(
        [slice_mm or image.spacing_mm[0], spacing_mm, spacing_mm], [extent_mm[0], np.inf, np.inf]
    )
    affine = np.eye(4)
    affine[:3, :3] = AXIAL_DIRECTIONS * steps_mm
    affine[:3, 3] = AXIAL_DIRECTIONS @ (corners_mm.min(axis=0) + steps_mm / 2)
    return affine, [max(1, int(count + 0.499)) for count in extent_mm / steps_mm]


def without_zeroed_back(mr: Axial) -> Axial:
    """Crop off the rows at the back that hold nothing but zeros."""
    rows = mr.shape[1]
    while rows > 1 and not mr.voxels[:, :, rows - 1].any():
        rows -= 1
    return Axial(mr.voxels[:, :, :rows], mr.affine)
