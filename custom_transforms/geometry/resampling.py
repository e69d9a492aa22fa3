"""Linear interpolation from one grid to another."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from custom_transforms.geometry.axial import Axial
from custom_transforms.geometry.oblique import bands_of_rows, reached_columns

Mode = Literal["average", "linear", "nearest"]

_SAME_PLACE_VOXELS = 0.01
_SLAB_SLICES = 8  # few enough to stay in the processor's cache
_BAND_VOXELS = 48


def resample(
    source: Axial,
    affine: np.ndarray,
    shape: Sequence[int],
    *,
    fill: float = 0.0,
    reach: Sequence[float] = (0.5, 0.5, 0.5),
    mode: Mode = "average",
) -> Axial:
    """Interpolate ``source`` on an axial grid. A mask stays a mask, and anything else becomes float32.

    Along each axis, the outermost voxels keep their value for ``reach`` voxels from their centres, so a
    body that meets the edge does not fade. Beyond that lies ``fill``. The mode ``average`` is linear
    interpolation that does not alias on a coarser grid.
    """
    dtype = np.dtype(bool if source.voxels.dtype == bool else np.float32)
    if _drift(np.linalg.solve(source.affine, affine) - np.eye(4), shape) < _SAME_PLACE_VOXELS:
        kept = source.voxels[:, : shape[0], : shape[1], : shape[2]].astype(dtype, copy=False)
        added = np.subtract(shape, kept.shape[1:])
        if not added.any():
            return Axial(kept, affine)
        if all(far < 1 for far, count in zip(reach, added, strict=True) if count):
            return Axial(
                np.pad(kept, [(0, 0), *((0, count) for count in added)], constant_values=fill), affine
            )

    result = np.empty((len(source.voxels), *shape), dtype)
    for place, slab in slabs(source, affine, shape, fill=fill, reach=reach, mode=mode):
        result[place] = slab.numpy() > 0.5 if result.dtype == bool else slab.numpy()
    return Axial(result, affine)


def slabs(
    source: Axial,
    affine: np.ndarray,
    shape: Sequence[int],
    *,
    fill: float = 0.0,
    reach: Sequence[float] = (0.5, 0.5, 0.5),
    mode: Mode = "average",
) -> Iterator[tuple[tuple[slice, ...], Tensor]]:
    """As ``resample``, in parts, each with its index, for a result that need never be in memory whole."""
    to_source = np.linalg.solve(source.affine, affine)
    rotation = to_source.copy()
    rotation[:, 3] = rotation[[0, 1, 2], [0, 1, 2]] = 0
    if _drift(rotation, shape) >= _SAME_PLACE_VOXELS:
        first, last = reached_columns(to_source, source.shape, shape, reach)[..., None]
        numbers = np.arange(shape[2], dtype=np.int16)
        for some, band in bands_of_rows(source, to_source, shape, nearest=mode == "nearest"):
            np.copyto(band, fill, where=(numbers < first[:, some]) | (numbers > last[:, some]))
            yield np.s_[:, :, some], torch.from_numpy(band)
        return

    across_slices, across_rows, across_columns = (
        _weights(
            to_source[axis, 3], to_source[axis, axis], shape[axis], source.shape[axis], reach[axis], mode
        )
        for axis in range(3)
    )
    rows, columns = (
        [] if _is_identity(weights) else _bands(weights, _BAND_VOXELS)
        for weights in (across_rows, across_columns)
    )
    for slices, needed, weights in _bands(across_slices, _SLAB_SLICES):
        slab = torch.from_numpy(np.subtract(source.voxels[:, needed], fill, dtype=np.float32, order="C"))
        slab = slab if _is_identity(weights) else (weights @ slab.flatten(2)).unflatten(2, slab.shape[2:])
        if columns:
            lines = slab.flatten(0, 2)
            slab = torch.cat([lines[:, near] @ band.T for _, near, band in columns], 1).view(
                *slab.shape[:3], -1
            )
        if rows:
            slab = torch.cat([band @ slab[:, :, near] for _, near, band in rows], 2)
        yield np.s_[:, slices], slab.add_(fill) if fill else slab


def _bands(weights: Tensor, size: int) -> list[tuple[slice, slice, Tensor]]:
    """The blocks of a matrix that hold all but zeros, each with its outputs and its inputs."""
    bands = []
    for start in range(0, len(weights), size):
        band = weights[outputs := slice(start, start + size)]
        used = np.flatnonzero(band.numpy().any(axis=0)).tolist() or [0]
        bands.append((outputs, inputs := slice(used[0], used[-1] + 1), band[:, inputs].contiguous()))
    return bands


def _drift(matrix: np.ndarray, shape: Sequence[int]) -> float:
    return float((np.abs(matrix[:3]) @ [*shape, 1]).max())


def _weights(first: float, step: float, count: int, size: int, reach: float, mode: Mode) -> Tensor:
    """The matrix that takes ``size`` voxels along an axis to ``count``, which lie ``step`` apart."""
    positions = first + step * np.arange(count)
    is_whole = np.abs(positions - positions.round()).max() < _SAME_PLACE_VOXELS
    centres = (positions.round() if is_whole or mode == "nearest" else positions).clip(0, size - 1)
    # A triangle as wide as the coarser spacing averages, where sampling would alias.
    weights = 1 - np.abs(centres[:, None] - np.arange(size)) / (max(step, 1) if mode == "average" else 1)
    weights[weights < 1e-3] = 0
    weights /= weights.sum(axis=1, keepdims=True)
    weights[np.abs(positions - (size - 1) / 2) > (size - 1) / 2 + reach + 1e-3] = 0
    return torch.from_numpy(weights).float()


def _is_identity(weights: Tensor) -> bool:
    return weights.shape[0] == weights.shape[1] and bool((weights.diagonal() == 1).all())
