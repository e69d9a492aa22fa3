"""Scores of one patient. Arrays are (slice, row, column), and a score that is undefined is NaN."""

import math

import cv2
import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from custom_transforms.geometry.axial import AIR_HU, MAX_HU

BONE_ABOVE_HU = 200

_WINDOW = 7


def mean_error_hu(ct: np.ndarray, sct: np.ndarray) -> float:
    """The mean of CT − sCT."""
    return _mean(np.subtract(ct, sct, dtype=float))


def mean_absolute_error_hu(ct: np.ndarray, sct: np.ndarray) -> float:
    return _mean(np.abs(np.subtract(ct, sct, dtype=float)))


def psnr_db(ct: np.ndarray, sct: np.ndarray, *, max_hu: int = MAX_HU) -> float:
    """Infinite where the images are the same."""
    error = _mean(np.subtract(ct.clip(AIR_HU, max_hu), sct.clip(AIR_HU, max_hu), dtype=float) ** 2)
    return 10 * math.log10((max_hu - AIR_HU) ** 2 / error) if error else math.inf


def ssim(ct: np.ndarray, sct: np.ndarray, mask: np.ndarray) -> float:
    """The mean in ``mask`` of the SSIM map, with air outside it and a uniform window of 7 voxels."""
    if not mask.any():
        return math.nan
    return _mean(ssim_in(above_air(ct, mask, MAX_HU), above_air(sct, mask, MAX_HU), mask, MAX_HU - AIR_HU))


def above_air(hu: np.ndarray, mask: np.ndarray, max_hu: int) -> np.ndarray:
    return (hu.clip(AIR_HU, max_hu).astype(np.float32) - AIR_HU) * mask


def ssim_in(x: np.ndarray, y: np.ndarray, mask: np.ndarray, full_range: float) -> np.ndarray:
    """The SSIM at each voxel of ``mask``."""
    (box,) = ndimage.find_objects(mask.view(np.uint8))
    box = tuple(slice(max(0, side.start - _WINDOW // 2), side.stop + _WINDOW // 2) for side in box)
    is_3d, x, y, mask = len(mask) > 1, x[box], y[box], mask[box]

    def local_mean(image: np.ndarray) -> np.ndarray:
        planes = np.stack(
            [cv2.blur(plane, (_WINDOW, _WINDOW), borderType=cv2.BORDER_REFLECT) for plane in image]
        )
        return ndimage.uniform_filter1d(planes, _WINDOW, axis=0)[mask].astype(float)

    mean_x, mean_y = local_mean(x), local_mean(y)
    samples = _WINDOW ** (3 if is_3d else 2)
    variances = (local_mean(x * x + y * y) - mean_x**2 - mean_y**2) * samples / (samples - 1)
    covariance = (local_mean(x * y) - mean_x * mean_y) * samples / (samples - 1)
    c1, c2 = (0.01 * full_range) ** 2, (0.03 * full_range) ** 2
    luminance = (2 * mean_x * mean_y + c1) / (mean_x**2 + mean_y**2 + c1)
    return luminance * (2 * covariance + c2) / (variances + c2)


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


def depth_errors_mm(shortfall: np.ndarray, mask: np.ndarray, spacing_mm: np.ndarray) -> tuple[float, float]:
    """The mean error in the water-equivalent depth of ``mask``, and its mean size, given that in density.

    Rays come from the front, the back and both sides.
    """
    means = []
    for axis in (1, 2):
        forwards = (shortfall.cumsum(axis) - shortfall / 2)[mask]
        backwards = np.broadcast_to(shortfall.sum(axis, keepdims=True), mask.shape)[mask] - forwards
        means += [
            spacing_mm[axis] * np.array([_mean(each), _mean(np.abs(each))]) for each in (forwards, backwards)
        ]
    signed, size = np.mean(means, axis=0)
    return float(signed), float(size)


def roughness(values: np.ndarray, mask: np.ndarray) -> float:
    """The mean distance of a value from the mean of those in the slices on either side, in ``mask``."""
    inside = mask[:-2] & mask[1:-1] & mask[2:]
    return mean_absolute_error_hu(values[1:-1][inside], (values[:-2][inside] + values[2:][inside]) / 2)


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
