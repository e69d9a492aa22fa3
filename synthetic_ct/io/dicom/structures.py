"""Read an RTSTRUCT, and turn its contours into masks."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydicom import Dataset, dcmread

from custom_transforms.geometry.axial import Axial
from custom_transforms.geometry.resampling import resample
from synthetic_ct.errors import InputError, one_line
from synthetic_ct.io.checks import LPS_TO_RAS, checked_shape

_CONTOUR_DATA = 0x30060050
_SAME_PLANE_MM = 0.15


@dataclass(frozen=True, eq=False)
class Structure:
    name: str
    kind: str  # such as EXTERNAL, PTV or ORGAN
    frame_of_reference: str
    contours: list[np.ndarray]  # closed and planar, as (point, RAS)

    def mask(self, affine: np.ndarray, shape: Sequence[int]) -> Axial:
        """The voxels of an axial grid whose centres lie inside an odd number of contours."""
        on_grid = [_to_voxels(contour, affine) for contour in self.contours]
        slice_mm = np.linalg.norm(affine[:3, 0])
        if all(np.ptp(contour[:, 0]) * slice_mm < 2 * _SAME_PLANE_MM for contour in on_grid):
            return Axial(_rasterised(on_grid, shape, _SAME_PLANE_MM / slice_mm)[None], affine)
        return resample(self.mask(*self._own_grid()), affine, shape)

    def _own_grid(self) -> tuple[np.ndarray, tuple[int, ...]]:
        """A fine grid whose slices are parallel to the contours."""
        centred = np.concatenate([contour - contour.mean(axis=0) for contour in self.contours])
        axes = np.linalg.eigh(centred.T @ centred)[1]  # the normal comes first
        if np.abs(centred @ axes[:, 0]).max() >= _SAME_PLANE_MM:
            raise InputError(f"the contours of {self.name!r} do not lie in parallel planes")
        points = np.concatenate(self.contours) @ axes
        spacing_mm, margin_mm = 0.75, 6
        affine = np.eye(4)
        affine[:3] = axes @ np.column_stack([spacing_mm * np.eye(3), points.min(axis=0) - margin_mm])
        shape = ((np.ptp(points, axis=0) + 2 * margin_mm) / spacing_mm).astype(int).tolist()
        return affine, checked_shape(f"the structure {self.name!r}", shape, affine)


class StructureSet:
    def __init__(self, path: Path) -> None:
        try:
            dataset = dcmread(path, force=True)
            kinds = {
                item.ReferencedROINumber: item.get("RTROIInterpretedType")
                for item in dataset.RTROIObservationsSequence
            }
            contours = {item.ReferencedROINumber: _contours(item) for item in dataset.ROIContourSequence}
            self.structures = [
                Structure(
                    str(item.ROIName),
                    str(kinds.get(item.ROINumber) or ""),
                    item.ReferencedFrameOfReferenceUID,
                    found,
                )
                for item in dataset.StructureSetROISequence
                if (found := contours.get(item.ROINumber))
            ]
        except Exception as error:
            raise InputError(f"its RTSTRUCT is cut off or damaged: {one_line(error)}") from error

    def choose(self, name: str | None = None, *, setting: str = "structure") -> Structure:
        """The structure of that name, or else the one that is marked as EXTERNAL."""
        if name is None:
            found = [structure for structure in self.structures if structure.kind == "EXTERNAL"]
        else:
            found = [
                structure
                for structure in self.structures
                if structure.name.casefold() == str(name).casefold()
            ]
        if len(found) != 1:
            wanted = "of type EXTERNAL" if name is None else f"named {name!r}"
            names = ", ".join(repr(structure.name) for structure in self.structures)
            raise InputError(
                f"its RTSTRUCT has {len(found)} structures {wanted}; choose one with --{setting}: {names}"
            )
        return found[0]


def _contours(roi: Dataset) -> list[np.ndarray]:
    contours = []
    for item in roi.get("ContourSequence", []):
        if item.ContourGeometricType in ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR"):
            text = item.get_item(_CONTOUR_DATA).value  # raw, since pydicom makes an object of each number
            points = np.array(text.rstrip(b"\0 ").split(b"\\"), dtype=float).reshape(-1, 3)
            if len(points) >= 3:
                contours.append(points @ LPS_TO_RAS[:3, :3])
    return contours


def _to_voxels(points: np.ndarray, affine: np.ndarray) -> np.ndarray:
    return np.linalg.solve(affine[:3, :3], (points - affine[:3, 3]).T).T


def _rasterised(contours: list[np.ndarray], shape: Sequence[int], tolerance: float) -> np.ndarray:
    """Give each slice the nearest plane of contours, unless the structure has a gap there."""
    contours = sorted(contours, key=lambda contour: contour[:, 0].mean())
    levels = np.array([contour[:, 0].mean() for contour in contours])
    firsts = np.flatnonzero(np.diff(levels, prepend=-np.inf) > tolerance)
    levels, gaps = levels[firsts], np.diff(levels[firsts])
    usual = np.sort(gaps)[(len(gaps) - 1) // 2] if len(gaps) else 1
    beside = np.maximum(np.append(gaps[1:], usual), np.append(usual, gaps[:-1]))[: len(gaps)]
    reach = np.concatenate([[usual], np.where(gaps < 1.5 * beside, gaps, usual), [usual]]) / 2
    mask = np.zeros(shape, bool)
    for plane, (first, end) in enumerate(zip(firsts, [*firsts[1:], len(contours)], strict=True)):
        low, high = (
            np.ceil(np.array([-reach[plane], reach[plane + 1]]) + levels[plane] - 1e-3).astype(int).clip(0)
        )
        if low < min(high, len(mask)):
            mask[low:high] = _inside(contours[first:end], shape[1], shape[2])
    return mask


def _inside(polygons: list[np.ndarray], rows: int, columns: int) -> np.ndarray:
    """The even-odd rule: along each row, every crossing of an edge toggles between outside and inside."""
    start = np.concatenate(polygons)[:, 1:]
    end = np.concatenate([np.roll(polygon, -1, axis=0) for polygon in polygons])[:, 1:]
    row_numbers = np.arange(rows)
    edge, row = np.nonzero((start[:, :1] <= row_numbers) != (end[:, :1] <= row_numbers))
    (row_0, column_0), (row_1, column_1) = start[edge].T, end[edge].T
    column = np.ceil(column_0 + (row - row_0) / (row_1 - row_0) * (column_1 - column_0)).clip(0, columns)
    crossings = np.bincount(row * (columns + 1) + column.astype(int), minlength=rows * (columns + 1))
    return crossings.reshape(rows, -1).cumsum(axis=1)[:, :-1] % 2 == 1
