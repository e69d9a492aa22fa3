"""Linear interpolation from one grid to another."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from custom_transforms.axial import Axial
from custom_transforms.sampling import Sampler, points_of

_SAME_PLACE_VOXELS = 0.01


def resample(
    source: Axial,
    affine: np.ndarray,
    shape: Sequence[int],
    *,
    fill: float = 0.0,
    reach: Sequence[float] = (0.5, 0.5, 0.5),
    mode: Literal["average", "linear", "nearest"] = "average",
) -> Axial:
    """Interpolate ``source`` on an axial grid. A mask stays a mask, and anything else becomes float32.

    Along each axis, the outermost voxels keep their value for ``reach`` voxels from their centres, so a
    body that meets the edge does not fade. Beyond that lies ``fill``. The mode ``average`` is linear
    interpolation that does not alias on a coarser grid.
    """
    to_source = np.linalg.solve(source.affine, affine)
    is_mask = source.voxels.dtype == bool
    if _drift(to_source - np.eye(4), shape) < _SAME_PLACE_VOXELS:
        kept = source.voxels[:, : shape[0], : shape[1], : shape[2]].astype(
            bool if is_mask else np.float32, copy=False
        )
        added = np.subtract(shape, kept.shape[1:])
        if not added.any():
            return Axial(kept, affine)
        if all(far < 1 for far, count in zip(reach, added, strict=True) if count):
            return Axial(
                np.pad(kept, [(0, 0), *((0, count) for count in added)], constant_values=fill), affine
            )

    voxels = torch.from_numpy(np.subtract(source.voxels, fill, dtype=np.float32, order="C"))
    rotation = to_source.copy()
    rotation[:, 3] = rotation[[0, 1, 2], [0, 1, 2]] = 0
    if _drift(rotation, shape) < _SAME_PLACE_VOXELS:
        for axis in np.argsort(np.divide(shape, source.shape)):  # shrink first
            step, start = to_source[axis, axis], to_source[axis, 3]
            positions = start + step * np.arange(shape[axis])
            positions = positions.round() if mode == "nearest" else positions
            voxels = _along_axis(voxels, axis + 1, positions, step if mode == "average" else 1, reach[axis])
    else:
        voxels = _oblique(
            Sampler(voxels, source.affine),
            affine,
            shape,
            reach,
            "nearest" if mode == "nearest" else "bilinear",
        )
    result = voxels.add_(fill).numpy() if fill else voxels.numpy()
    return Axial(result > 0.5 if is_mask else result, affine)


def _drift(matrix: np.ndarray, shape: Sequence[int]) -> float:
    return float((np.abs(matrix[:3]) @ [*shape, 1]).max())


def _along_axis(voxels: Tensor, dim: int, positions: np.ndarray, step: float, reach: float) -> Tensor:
    size = voxels.shape[dim]
    if len(positions) == size and np.abs(positions - np.arange(size)).max() < _SAME_PLACE_VOXELS:
        return voxels
    # A triangle as wide as the coarser spacing averages, where sampling would alias.
    weights = 1 - np.abs(positions.clip(0, size - 1)[:, None] - np.arange(size)) / max(step, 1)
    weights[weights < 1e-3] = 0
    weights /= weights.sum(axis=1, keepdims=True)
    weights[np.abs(positions - (size - 1) / 2) > (size - 1) / 2 + reach + 1e-3] = 0
    matrix = torch.from_numpy(weights).float()
    if dim == 3:
        return voxels @ matrix.T
    if dim == 2:
        return matrix @ voxels
    return (matrix @ voxels.flatten(2)).unflatten(2, voxels.shape[2:])


def _oblique(
    source: Sampler, affine: np.ndarray, shape: Sequence[int], reach: Sequence[float], mode: str
) -> Tensor:
    plane = points_of(np.ones((1, *shape[1:]), bool), affine)
    result = torch.empty(len(source.voxels), *shape)
    for index in range(shape[0]):
        points = plane + torch.tensor(index * affine[:3, 0], dtype=torch.float32)
        result[:, index] = (source(points, mode) * source.covers(points, tuple(reach))).view(-1, *shape[1:])
    return result
