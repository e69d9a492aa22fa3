"""The one axis order and world frame that all code works in.

Images are MONAI ``MetaTensor``s: a channel axis, three spatial axes in any order, and an affine to RAS
millimetres. Their *axial* form is (channel, slice, row, column), with slices counting towards the top of
the head, rows towards the back and columns towards the patient's left, as in an axial DICOM image.
A single coronal or sagittal slice is one slice in that form too, with its axes as ``PLANES`` orders them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import numpy as np
import torch
from monai.data import MetaTensor
from nibabel import orientations

AIR_HU = -1024
MAX_HU = 3071

#: The RAS directions of slices, rows and columns, one in each column.
AXIAL_DIRECTIONS = np.array([[0.0, 0.0, -1.0], [0.0, -1.0, 0.0], [1.0, 0.0, 0.0]])
#: Which axial axes serve as a plane's slices, rows and columns. Sagittal rows still count towards the back.
PLANES = {"axial": (0, 1, 2), "coronal": (1, 0, 2), "sagittal": (2, 1, 0)}


@dataclass(frozen=True)
class Axial:
    """An image with its stored axes swapped and flipped to be as near to axial as they get."""

    voxels: np.ndarray
    affine: np.ndarray

    @classmethod
    def of(cls, image: MetaTensor) -> "Axial":
        if not isinstance(image, MetaTensor) or (stored := _plain(image))[0].ndim != 4:
            raise ValueError(
                f"expected a MetaTensor with a channel and three spatial axes, not a {type(image).__name__} "
                f"of shape {tuple(image.shape)}"
            )
        (voxels, affine), (axes, flipped) = stored, _axial_order(*stored)
        voxels = np.flip(voxels.transpose(0, *(axes + 1)), tuple(flipped + 1))
        affine = affine[:, [*axes, 3]]
        for axis in flipped:
            affine[:, 3] += affine[:, axis] * (voxels.shape[axis + 1] - 1)
            affine[:, axis] *= -1
        return cls(voxels, affine)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.voxels.shape[1:]

    @property
    def spacing_mm(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def plane(self) -> str:
        """The plane of its slices."""
        return list(PLANES)[list(_nearest_axes(self.affine[:3, :3].tobytes())[0]).index(0)]

    def turned(self, plane: str) -> "Axial":
        """An axial volume as slices of another plane, and those as the axial volume again."""
        axes = PLANES[plane]
        return Axial(self.voxels.transpose(0, *np.add(axes, 1)), self.affine[:, [*axes, 3]])

    @property
    def slice_levels_mm(self) -> np.ndarray:
        """The superior coordinate of each slice's centre."""
        slices, rows, columns = self.shape
        return self.affine[2, 0] * np.arange(slices) + self.affine[2, 1:] @ [rows // 2, columns // 2, 1]

    @property
    def corners_mm(self) -> np.ndarray:
        """The centres of its eight outermost voxels."""
        return np.array([self.position_mm(index) for index in product(*((0, n - 1) for n in self.shape))])

    def every(self, step: int, first: int = 0) -> "Axial":
        """Every so many slices."""
        to_volume = np.diag([step, 1.0, 1, 1])
        to_volume[0, 3] = first
        return Axial(self.voxels[:, first::step], self.affine @ to_volume)

    def position_mm(self, index: Sequence[float]) -> np.ndarray:
        return self.affine[:3] @ [*index, 1]

    def image(self, order_of: MetaTensor | None = None) -> MetaTensor:
        """Return a ``MetaTensor`` in axial order, or with its axes ordered as another image's are."""
        voxels, affine = self.voxels, self.affine
        if order_of is not None:
            axes, flipped = _axial_order(*_plain(order_of))
            affine = affine.copy()
            for axis in flipped:
                affine[:, 3] += affine[:, axis] * (self.shape[axis] - 1)
                affine[:, axis] *= -1
            stored = np.argsort(axes)
            voxels = np.flip(voxels, tuple(flipped + 1)).transpose(0, *(stored + 1))
            affine = affine[:, [*stored, 3]]
        if min(voxels.strides) < 0:
            voxels = voxels.copy(order="K")
        return MetaTensor(torch.from_numpy(voxels), affine=torch.from_numpy(affine))


def on_grid_of(image: MetaTensor, axial_voxels: np.ndarray) -> MetaTensor:
    """Turn voxels that were computed from ``Axial.of(image)`` into an image stored as ``image`` is."""
    result = Axial(axial_voxels, Axial.of(image).affine).image(order_of=image)
    device = image.as_tensor().device
    return result if device.type == "cpu" else MetaTensor(result.as_tensor().to(device), affine=result.affine)


def _plain(image: MetaTensor) -> tuple[np.ndarray, np.ndarray]:
    """Its voxels and affine. Any call on a ``MetaTensor`` itself takes longer than most work on a slice."""
    return image.as_tensor().numpy(force=True), image.meta["affine"].numpy()


def _axial_order(voxels: np.ndarray, affine: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which stored axis serves as slice, row and column, and which of those three run backwards."""
    return _order_of(voxels.shape[1:], affine[:3, :3].tobytes())


@lru_cache(maxsize=256)
def _order_of(shape: tuple[int, ...], directions: bytes) -> tuple[np.ndarray, np.ndarray]:
    axes, signs = _nearest_axes(directions)
    if (sizes := [shape[axis] for axis in axes]).count(1) == 1:
        axes = axes[list(list(PLANES.values())[sizes.index(1)])]
    return axes, np.flatnonzero(signs[axes] < 0)


@lru_cache(maxsize=256)
def _nearest_axes(directions: bytes) -> tuple[np.ndarray, np.ndarray]:
    """The stored axis that is nearest to each axial one, and the sign of each stored axis."""
    in_axial_frame = np.eye(4)
    in_axial_frame[:3, :3] = AXIAL_DIRECTIONS.T @ np.frombuffer(directions).reshape(3, 3)
    nearest, signs = orientations.io_orientation(in_axial_frame).T
    return np.argsort(nearest), signs


def last_row(mask: np.ndarray) -> np.ndarray:
    """For each column of each slice of (slice, row, column), its most posterior set row, or −1."""
    numbers = np.arange(1, mask.shape[1] + 1, dtype=np.int16)[:, None]
    return np.stack([(plane * numbers).max(axis=0) for plane in mask]) - 1
