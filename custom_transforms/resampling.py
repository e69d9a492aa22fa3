"""Linear interpolation from one grid to another."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from custom_transforms.axial import Axial

_SAME_PLACE_VOXELS = 0.01


def resample(
    source: Axial,
    affine: np.ndarray,
    shape: Sequence[int],
    *,
    fill: float = 0.0,
    reach: Sequence[float] = (0.5, 0.5, 0.5),
    nearest: bool = False,
) -> Axial:
    """Interpolate ``source`` on an axial grid. A mask stays a mask, and anything else becomes float32.

    Along each axis, the outermost voxels keep their value for ``reach`` voxels from their centres, so a
    body that meets the edge does not fade. Beyond that lies ``fill``.
    """
    to_source = np.linalg.solve(source.affine, affine)
    if tuple(shape) == source.shape and _drift(to_source - np.eye(4), shape) < _SAME_PLACE_VOXELS:
        is_mask = source.voxels.dtype == bool
        return Axial(source.voxels if is_mask else source.voxels.astype(np.float32, copy=False), affine)

    voxels = torch.from_numpy(np.subtract(source.voxels, fill, dtype=np.float32, order="C"))
    rotation = to_source.copy()
    rotation[:, 3] = rotation[[0, 1, 2], [0, 1, 2]] = 0
    if _drift(rotation, shape) < _SAME_PLACE_VOXELS:
        for axis in np.argsort(np.divide(shape, source.shape)):  # shrink first
            step, start = to_source[axis, axis], to_source[axis, 3]
            positions = start + step * np.arange(shape[axis])
            voxels = _along_axis(
                voxels,
                axis + 1,
                positions.round() if nearest else positions,
                1 if nearest else step,
                reach[axis],
            )
    else:
        voxels = _oblique(voxels, to_source, shape, reach, "nearest" if nearest else "bilinear")
    result = voxels.add_(fill).numpy() if fill else voxels.numpy()
    return Axial(result > 0.5 if source.voxels.dtype == bool else result, affine)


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
    voxels: Tensor, to_source: np.ndarray, shape: Sequence[int], reach: Sequence[float], mode: str
) -> Tensor:
    # grid_sample wants (column, row, slice), running from −1 to 1 between the outer faces.
    size = np.array(voxels.shape[1:])
    scaled = 2 * to_source[:3] / size[:, None]
    scaled[:, 3] += 1 / size - 1
    per_slice, per_row, per_column, origin = torch.tensor(scaled[::-1].T.copy(), dtype=torch.float32)
    limit = torch.tensor(((size - 1 + 2 * np.array(reach)) / size)[::-1].copy(), dtype=torch.float32)
    plane = (
        origin
        + torch.arange(shape[1])[:, None, None] * per_row
        + torch.arange(shape[2])[:, None] * per_column
    )
    result = torch.empty(len(voxels), *shape)
    # grid_sample runs in parallel over its batch alone, so each slice is one item.
    for slices in torch.arange(shape[0]).split(8):
        grid = (plane + slices[:, None, None, None] * per_slice)[:, None]
        batch = voxels.expand(len(slices), *voxels.shape)
        values = F.grid_sample(batch, grid, mode, padding_mode="border", align_corners=False)[:, :, 0]
        result[:, slices] = values.mul_((grid.abs_() <= limit).all(dim=-1)).transpose(0, 1)
    return result
