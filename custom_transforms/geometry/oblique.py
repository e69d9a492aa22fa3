"""Interpolation between grids at an angle, as two 2D warps. A 3D one takes several times as long."""

from collections.abc import Iterator, Sequence
from itertools import product

import cv2
import numpy as np

from custom_transforms.geometry.axial import Axial

_BAND_ROWS = 32


def bands_of_rows(
    source: Axial, to_source: np.ndarray, shape: Sequence[int], *, nearest: bool
) -> Iterator[tuple[slice, np.ndarray]]:
    """Follow each line of voxels up the new grid: find it in every slice of the source, then go along it.

    Beyond the source's edge, the edge holds.
    """
    axes = np.argsort(np.arange(3) != np.abs(to_source[:3, 0] * source.spacing_mm).argmax(), kind="stable")
    voxels = np.ascontiguousarray(source.voxels.transpose(0, *(axes + 1)), dtype=np.float32)
    to_source, to_sheared = to_source[[*axes, 3]], np.eye(4)
    to_sheared[0] = per_slice, per_row, per_column, first = to_source[0]
    in_slice = (to_source @ np.linalg.inv(to_sheared))[[2, 1]]  # OpenCV puts the column first
    flags = (cv2.INTER_NEAREST if nearest else cv2.INTER_LINEAR) | cv2.WARP_INVERSE_MAP

    def warp(plane: np.ndarray, matrix: np.ndarray, result: np.ndarray) -> None:
        cv2.warpAffine(plane, matrix, result.shape[::-1], result, flags, cv2.BORDER_REPLICATE)

    for top in range(0, shape[1], _BAND_ROWS):
        rows = range(top, min(top + _BAND_ROWS, shape[1]))
        ends = [
            to_source[0] @ [*corner, 1] for corner in product((0, shape[0]), (top, rows.stop), (0, shape[2]))
        ]
        low, high = np.clip([min(ends), max(ends) + 1], 0, voxels.shape[1] - 1).astype(int)
        band = np.empty((len(voxels), shape[0], len(rows), shape[2]), np.float32)
        sheared = np.empty((high + 1 - low, *band.shape[2:]), np.float32)
        for planes, result in zip(voxels, band, strict=True):
            for index, plane in enumerate(sheared, low):
                warp(
                    planes[index],
                    np.column_stack([in_slice[:, [2, 1]], in_slice @ [index, top, 0, 1]]),
                    plane,
                )
            for index, row in enumerate(rows):
                along = np.array([[1, 0, 0], [per_column, per_slice, first + per_row * row - low]])
                warp(sheared[:, index], along, result[:, index])
        yield slice(top, rows.stop), band


def reached_columns(
    to_source: np.ndarray, source_shape: Sequence[int], shape: Sequence[int], reach: Sequence[float]
) -> np.ndarray:
    """For each (slice, row), the first and last column within ``reach`` of the source's outermost centres."""
    middle = (np.array(source_shape) - 1) / 2
    starts = np.moveaxis(np.indices(shape[:2]), 0, -1) @ to_source[:3, :2].T + to_source[:3, 3] - middle
    steps, limits = to_source[:3, 2], middle + reach + 1e-3
    steps = np.copysign(np.abs(steps).clip(min=1e-9), steps)
    centres, halves = -starts / steps, limits / np.abs(steps)
    ends = np.ceil((centres - halves).max(axis=-1)), np.floor((centres + halves).min(axis=-1))
    return np.clip(ends, -1, shape[2]).astype(np.int16)
