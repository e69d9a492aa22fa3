"""Scores of one patient. Arrays are (slice, row, column), and a score that is undefined is NaN."""

import math

import numpy as np
from scipy.spatial import KDTree

BONE_ABOVE_HU = 200


def mean_error_hu(ct: np.ndarray, sct: np.ndarray, mask: np.ndarray) -> float:
    """The mean of CT − sCT."""
    return _mean(np.subtract(ct[mask], sct[mask], dtype=float))


def mean_absolute_error_hu(ct: np.ndarray, sct: np.ndarray, mask: np.ndarray) -> float:
    return _mean(np.abs(np.subtract(ct[mask], sct[mask], dtype=float)))


def dice(first: np.ndarray, second: np.ndarray) -> float:
    total = np.count_nonzero(first) + np.count_nonzero(second)
    return 2 * np.count_nonzero(first & second) / total if total else math.nan


def mean_surface_distance_mm(
    first: np.ndarray, second: np.ndarray, region: np.ndarray, affine: np.ndarray
) -> float:
    """The mean distance from each surface voxel in ``region`` to the other outline's nearest one there.

    Surfaces are found before the region is applied, so the region's own face is not one.
    """
    points = [np.argwhere(_surface(mask) & region) @ affine[:3, :3].T for mask in (first, second)]
    if not all(map(len, points)):
        return math.nan
    return _mean(np.concatenate([KDTree(to).query(start)[0] for start, to in (points, points[::-1])]))


def _surface(mask: np.ndarray) -> np.ndarray:
    """Voxels with a face on the outside. The image's edge is no surface, so one slice is scored in 2D."""
    inner = mask.copy()
    for axis in range(mask.ndim):
        along, neighbours = np.moveaxis(inner, axis, 0), np.moveaxis(mask, axis, 0)
        along[1:] &= neighbours[:-1]
        along[:-1] &= neighbours[1:]
    return mask & ~inner


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else math.nan
