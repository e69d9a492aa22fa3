"""Stack the slices of one series into a volume."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from monai.data import MetaTensor
from pydicom import Dataset, dcmread
from pydicom.pixels import pixel_array
from pydicom.uid import ImplicitVRLittleEndian
from scipy import ndimage

from custom_transforms.geometry.axial import AIR_HU
from synthetic_ct.errors import InputError, one_line
from synthetic_ct.io.checks import LPS_TO_RAS, checked_image, checked_shape
from synthetic_ct.io.dicom.frames import Frame

_WIDEST_MM = 6.0  # so that no gap over about 10 mm is ever bridged
_ROUNDING = 0.1  # of the slice spacing: how far scanners' rounding may move a slice


@dataclass(eq=False)
class Series:
    """The slices of one echo, image type and orientation of a DICOM series."""

    modality: str
    uid: str
    number: int
    description: str
    frames: list[Frame]
    name_file: Callable[[Path], str]  # for messages, without the patient's name
    part: int | None = None  # among others of the same number

    def __str__(self) -> str:
        return f"{self.modality} series {self.label}"

    @property
    def label(self) -> str:
        return f"{self.number}/{self.part}" if self.part else str(self.number)

    def is_called(self, choice: str | int) -> bool:
        """By its number, description or UID, or one of these with its part."""
        names = [name.casefold() for name in (str(self.number), self.description, self.uid)]
        return str(choice).casefold() in names + [f"{name}/{self.part}" for name in names if self.part]

    def summary(self) -> str:
        first = self.frames[0]
        echo = f", TE {first.echo[0]:g} ms" if first.echo[0] else ""
        kind = " ".join(first.image_type[2:])
        return f"{self.label} ({self.description!r}{echo}, {kind}, {len(self.frames)} slices)"

    @cached_property
    def header(self) -> Dataset:
        return dcmread(self.frames[0].path, stop_before_pixels=True, force=True)

    def levels_mm(self) -> np.ndarray:
        """Where its evenly spaced slices lie along their normal. Missing or duplicated ones are refused."""
        normal = np.cross(*self.frames[0].directions)
        return self._even_levels(np.sort([frame.position_mm @ normal for frame in self.frames]))

    def read(self) -> MetaTensor:
        """The volume as (column, row, slice), in HU for a CT."""
        along_row, down_column = np.mean([frame.directions for frame in self.frames], axis=0)
        normal = np.cross(along_row, down_column)
        frames = sorted(self.frames, key=lambda frame: frame.position_mm @ normal)
        positions_mm = np.array([frame.position_mm for frame in frames])
        levels_mm = positions_mm @ normal
        even_mm = self._even_levels(levels_mm)

        first = frames[0]
        affine = np.eye(4)
        affine[:3, 0], affine[:3, 1] = along_row * first.pixel_mm[1], down_column * first.pixel_mm[0]
        affine[:3, 2], affine[:3, 3] = normal * first.thickness_mm, first.position_mm
        if len(frames) > 1:  # from the positions, so that a tilted gantry shears the grid as it should
            per_mm = (positions_mm[-1] - positions_mm[0]) / np.ptp(levels_mm)
            if (
                np.abs(positions_mm[0] + np.outer(levels_mm - levels_mm[0], per_mm) - positions_mm).max()
                > 0.25
            ):
                raise InputError(f"the slices of {self} are shifted sideways against each other")
            affine[:3, 2] = per_mm * (even_mm[1] - even_mm[0])
        checked_shape(self, (*first.shape[::-1], len(even_mm)), affine)

        voxels = self._pixels(frames)
        if even_mm is not levels_mm:
            at = np.interp(even_mm, levels_mm, np.arange(len(frames)))
            below = np.minimum(at.astype(int), len(frames) - 2)
            share = (at - below).astype(np.float32)[:, None, None]
            voxels = voxels[below] * (1 - share) + voxels[below + 1] * share
        return checked_image(self, voxels.T, LPS_TO_RAS @ affine)

    def _even_levels(self, levels_mm: np.ndarray) -> np.ndarray:
        """``levels_mm`` itself if they are even; else, except for an MR, even ones to resample on."""
        gaps_mm = np.diff(levels_mm)
        if not len(gaps_mm):
            return levels_mm

        def between(gap: int) -> str:
            return f"between {levels_mm[gap]:.1f} and {levels_mm[gap + 1]:.1f} mm (after slice {gap + 1})"

        if (twice := gaps_mm <= max(0.01, _ROUNDING * np.median(gaps_mm))).any():
            at = int(twice.argmax())
            raise InputError(
                f"{self} has duplicated slices, first at {levels_mm[at]:.1f} mm (slice {at + 1})"
            )
        straight_mm = np.linspace(levels_mm[0], levels_mm[-1], len(levels_mm))
        if np.abs(levels_mm - straight_mm).max() <= _ROUNDING * gaps_mm.min():
            return levels_mm
        # A wide gap or two are lost files. A CT that changes its spacing keeps the new one for a while.
        lasting_mm = ndimage.grey_opening(gaps_mm, 3, mode="constant", cval=gaps_mm.min()).clip(
            max=_WIDEST_MM
        )
        lost = gaps_mm > 1.8 * (gaps_mm.min() if self.modality == "MR" else lasting_mm)
        if lost.any() and self.modality != "RTDOSE":
            raise InputError(f"{self} has missing slices {between(int(lost.argmax()))}")
        if self.modality == "MR":
            oddest = int(np.abs(gaps_mm - np.median(gaps_mm)).argmax())
            raise InputError(f"{self} is unevenly spaced, most {between(oddest)}")
        return np.linspace(
            levels_mm[0], levels_mm[-1], round(np.ptp(levels_mm) / max(gaps_mm.min(), 0.5)) + 1
        )

    def _pixels(self, frames: list[Frame]) -> np.ndarray:
        in_file = defaultdict(list)
        for index, frame in enumerate(frames):
            in_file[frame.path].append((index, frame))
        voxels = np.empty((len(frames), *frames[0].shape), np.float32)
        for path, wanted in in_file.items():
            try:
                dataset, stored = read_pixels(path)
            except Exception as error:  # each decoder has its own errors
                raise InputError(
                    f"{self.name_file(path)} of {self} is cut off or damaged: {one_line(error)}"
                ) from error
            for index, frame in wanted:
                voxels[index] = stored[frame.number] * np.float32(frame.slope) + np.float32(frame.intercept)
                if self.modality == "CT":
                    voxels[index][_is_padding(stored[frame.number], dataset)] = AIR_HU
        return voxels.clip(min=AIR_HU, out=voxels) if self.modality == "CT" else voxels


def read_pixels(path: Path) -> tuple[Dataset, np.ndarray]:
    """A file, and its stored values as (frame, row, column)."""
    dataset = dcmread(path, force=True)
    if "TransferSyntaxUID" not in dataset.file_meta:  # saved without the file header
        dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
    if "PixelData" not in dataset or dataset.PhotometricInterpretation != "MONOCHROME2":
        raise ValueError("it has no complete grey image")
    return dataset, pixel_array(dataset).reshape(-1, dataset.Rows, dataset.Columns)


def _is_padding(stored: np.ndarray, dataset: Dataset) -> np.ndarray:
    if dataset.get("PixelPaddingValue") is None:
        return np.zeros(stored.shape, bool)
    limit = dataset.get("PixelPaddingRangeLimit")
    # Scanners write a negative value as unsigned; the cast wraps it round.
    low, high = np.sort(
        np.array([dataset.PixelPaddingValue, dataset.PixelPaddingValue if limit is None else limit]).astype(
            stored.dtype
        )
    )
    return (stored >= low) & (stored <= high)
