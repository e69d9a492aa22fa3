"""Paint tissues into a volume, and image it as an MR and a CT."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from monai.data import MetaTensor
from scipy import ndimage
from scipy.spatial.transform import Rotation

from custom_transforms.axial import AXIAL_DIRECTIONS, Axial
from synthetic_ct.io import write_nifti


class Tissue(NamedTuple):
    hu: float
    signal: float  # in MR, with fat as 1


AIR = Tissue(-1000, 0)
FAT = Tissue(-100, 1.0)
MUSCLE = Tissue(45, 0.4)
CORTEX = Tissue(1100, 0.06)
MARROW = Tissue(280, 0.55)
FLUID = Tissue(10, 0.2)


@dataclass(frozen=True)
class Phantom:
    mr: MetaTensor
    ct: MetaTensor
    body: MetaTensor

    def write(self, folder: Path) -> None:
        """Write a case."""
        folder.mkdir(parents=True, exist_ok=True)
        for role, image in {"mr": self.mr, "ct": self.ct, "body": self.body}.items():
            write_nifti(image, folder / f"{role}.nii.gz", description="Phantom")


class Scene:
    """A volume in which a patient lies with a random size, turn and shift.

    Shapes are placed in the patient's own millimetres, as (up, back, left) from the volume's centre.
    """

    def __init__(
        self,
        seed: int,
        field_of_view_mm: Sequence[float],
        spacing_mm: Sequence[float],
        *,
        max_turn_deg: float,
    ) -> None:
        self.rng = np.random.default_rng(seed)
        shape = [round(extent / step) for extent, step in zip(field_of_view_mm, spacing_mm, strict=True)]
        self.spacing_mm = np.array(spacing_mm)
        first_mm = -self.spacing_mm * (np.array(shape) - 1) / 2
        self.affine = np.eye(4)
        self.affine[:3] = AXIAL_DIRECTIONS @ np.column_stack([np.diag(spacing_mm), first_mm])
        axes = [
            (first + step * np.arange(size))
            for first, step, size in zip(first_mm, spacing_mm, shape, strict=True)
        ]
        self._room_mm = np.meshgrid(*(axis.astype(np.float32) for axis in axes), indexing="ij", sparse=True)
        turn = Rotation.from_rotvec(
            self.rng.uniform(-max_turn_deg, max_turn_deg, 3), degrees=True
        ).as_matrix()
        pose = np.column_stack([turn * self.rng.uniform(0.94, 1.08, (3, 1)), self.rng.uniform(-4, 4, 3)])
        z, y, x = self._room_mm
        self.up, self.back, self.left = (a * z + b * y + shift + c * x for a, b, c, shift in pose.tolist())
        self._tissues = [AIR]
        self._labels = np.zeros(shape, np.uint8)

    def vary(self, value: float, share: float = 0.15) -> float:
        return value * self.rng.uniform(1 - share, 1 + share)

    def ellipsoid(self, centre_mm: Iterable[float], radii_mm: Iterable[float]) -> np.ndarray:
        """An infinite radius makes a cylinder."""
        axes = zip((self.up, self.back, self.left), centre_mm, radii_mm, strict=True)
        return np.asarray(
            sum(
                ((axis - float(centre)) / float(radius)) ** 2
                for axis, centre, radius in axes
                if radius < np.inf
            )
            < 1
        )

    def paint(self, where: np.ndarray, tissue: Tissue) -> None:
        self._tissues.append(Tissue(tissue.hu + self.rng.normal(0, 3), self.vary(tissue.signal, 0.04)))
        self._labels[where] = len(self._tissues) - 1

    def scan(self, *, noise: float) -> Phantom:
        """Image what was painted: the MR with a bias field and Rician noise, the CT on a couch."""
        body = self._labels > 0
        hu, signal = (values[self._labels] for values in np.array(self._tissues, np.float32).T)
        z, y, x = self._room_mm
        below_back_mm = y - y.ravel()[body.any(axis=(0, 2))].max()
        skins = (np.abs(below_back_mm - 2) < 1.6) | (np.abs(below_back_mm - 16) < 1.6)
        hu[skins & (np.abs(x) < 0.9 * x.max()) & ~body] = 250
        hu, signal = (ndimage.gaussian_filter(image, 0.6 / self.spacing_mm) for image in (hu, signal))

        for axis in (z, y, x):
            signal *= np.exp(np.polyval([*self.rng.uniform(-0.12, 0.12, 2), 0], axis / max(axis.max(), 1)))
        real, imaginary, quantum = self.rng.standard_normal((3, *body.shape), dtype=np.float32)
        mr = np.hypot(signal + noise * real, noise * imaginary) * self.rng.uniform(500, 2000)
        images = (mr.round().astype(np.int16), (hu + 6 * quantum).round().astype(np.int16), body)
        return Phantom(*(Axial(image[None], self.affine).image() for image in images))
