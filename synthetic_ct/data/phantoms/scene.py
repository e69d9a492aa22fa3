"""Paint tissues into a volume, and image it as an MR and a CT."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from monai.data import MetaTensor
from scipy import ndimage
from scipy.spatial.transform import Rotation

from custom_transforms.geometry.axial import AXIAL_DIRECTIONS, Axial
from synthetic_ct.io import write_nifti


class Tissue(NamedTuple):
    hu: float
    signal: float  # in MR, with fat as 1
    fat_fraction: float = 0.03  # of that signal


AIR = Tissue(-1000, 0)
FAT = Tissue(-100, 1.0, 0.92)
MUSCLE = Tissue(45, 0.4)
CORTEX = Tissue(1100, 0.06)
MARROW = Tissue(280, 0.55, 0.5)
FLUID = Tissue(10, 0.2)


@dataclass(frozen=True)
class Phantom:
    mr: MetaTensor
    ct: MetaTensor
    body: MetaTensor
    channels: dict[str, MetaTensor] = field(default_factory=dict)

    def write(self, folder: Path) -> None:
        """Write a case."""
        folder.mkdir(parents=True, exist_ok=True)
        channels = {f"mr_{name}": image for name, image in self.channels.items()}
        for role, image in {"mr": self.mr, "ct": self.ct, "body": self.body, **channels}.items():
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
        self._tissues.append(
            tissue._replace(hu=tissue.hu + self.rng.normal(0, 3), signal=self.vary(tissue.signal, 0.04))
        )
        self._labels[where] = len(self._tissues) - 1

    def scan(self, *, noise: float, dixon: bool = False) -> Phantom:
        """Image what was painted: the MR with a bias field and Rician noise, the CT on a couch.

        With ``dixon``, the MR is the in-phase image of a scan whose water and fat images are its channels.
        """
        body = self._labels > 0
        hus, signals, fat_fractions = np.array(self._tissues, np.float32).T
        z, y, x = self._room_mm
        below_back_mm = y - y.ravel()[body.any(axis=(0, 2))].max()
        skins = (np.abs(below_back_mm - 2) < 1.6) | (np.abs(below_back_mm - 16) < 1.6)
        hu = hus[self._labels]
        hu[skins & (np.abs(x) < 0.9 * x.max()) & ~body] = 250
        gains = [
            np.exp(np.polyval([*self.rng.uniform(-0.12, 0.12, 2), 0], axis / max(axis.max(), 1)))
            for axis in (z, y, x)
        ]
        real, imaginary, quantum = self.rng.standard_normal((3, *body.shape), dtype=np.float32)
        units = self.rng.uniform(500, 2000)

        def blurred(image: np.ndarray) -> np.ndarray:
            return ndimage.gaussian_filter(image, 0.6 / self.spacing_mm)

        def stored(image: np.ndarray) -> MetaTensor:
            return Axial(image.round().astype(np.int16)[None], self.affine).image()

        def mr(by_tissue: np.ndarray, real: np.ndarray, imaginary: np.ndarray) -> MetaTensor:
            signal = blurred(by_tissue[self._labels])
            for gain in gains:
                signal *= gain
            return stored(np.hypot(signal + noise * real, noise * imaginary) * units)

        shares = {"water": 1 - fat_fractions, "fat": fat_fractions} if dixon else {}
        channels = {
            name: mr(signals * share, *self.rng.standard_normal((2, *body.shape), dtype=np.float32))
            for name, share in shares.items()
        }
        ct = stored(blurred(hu) + 6 * quantum)
        return Phantom(mr(signals, real, imaginary), ct, Axial(body[None], self.affine).image(), channels)
