"""Warp each axial slice in its own plane. MONAI's 3D warps take longer than the training step they feed."""

from collections.abc import Sequence

import cv2
import numpy as np

from custom_transforms.geometry.axial import Axial


def affine_sources(grid: Axial, linear: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """For each (row, column), the column and row that it is taken from."""
    rows, columns = (np.arange(size, dtype=np.float32) for size in grid.shape[1:])
    weights = np.column_stack([linear, offset]).tolist()
    return cv2.merge([across * columns + (down * rows + start)[:, None] for across, down, start in weights])


def inside_of(sources: np.ndarray) -> np.ndarray:
    rows, columns = sources.shape[:2]
    return cv2.inRange(sources, (-0.5, -0.5), (columns - 0.5, rows - 0.5)) > 0


def warp(
    image: Axial, sources: Sequence[np.ndarray], insides: Sequence[np.ndarray], fill: float
) -> np.ndarray:
    """The image's edge stays sharp, as a scanner leaves it. Blended with air, it would ring like bone."""
    is_mask = image.voxels.dtype == bool
    if is_mask and not image.voxels.any():
        return image.voxels
    # Cubic, because a blurred CT would teach blurred bone.
    order = cv2.INTER_LINEAR if is_mask else cv2.INTER_CUBIC
    warped = np.full(image.voxels.shape, fill, np.float32)
    for planes, results in zip(np.ascontiguousarray(image.voxels, dtype=np.float32), warped, strict=True):
        for plane, result, source, inside in zip(planes, results, sources, insides, strict=True):
            values = cv2.remap(plane, source, None, order, borderMode=cv2.BORDER_REPLICATE)
            np.copyto(result, values, where=inside)
    return warped > 0.5 if is_mask else warped.clip(min=fill, out=warped)
