"""Variation between patients and scanners, drawn for each axial slice.

MONAI's ``RandAffined`` and ``RandBiasFieldd`` work on whole 3D grids, and take longer than the
training step that they feed.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from monai.transforms import Randomizable

from custom_transforms.axial import AIR_HU, Axial, on_grid_of
from custom_transforms.base import Data, KeyedTransform, Keys, require_number


@dataclass(kw_only=True, eq=False)
class RandPosed(KeyedTransform, Randomizable):
    """Mirror, turn, stretch, shift and bend each slice, alike in every key. Pixels must be square.

    Bending moves points that lie ``bend_spacing_mm`` apart by up to ``max_bend_mm`` along each axis.
    """

    max_turn_deg: float = 10.0
    max_stretch: float = 0.08
    max_shift_mm: float = 4.0
    max_bend_mm: float = 0.0
    bend_spacing_mm: float = 40.0
    ct_keys: Sequence[str] = ("ct",)  # padded with air, not with 0

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("max_turn_deg", self.max_turn_deg, low=0, high=180)
        require_number("max_stretch", self.max_stretch, low=0, high=0.5)
        require_number("max_shift_mm", self.max_shift_mm, low=0)
        require_number("bend_spacing_mm", self.bend_spacing_mm, low=5)
        # Any more, and tissue could fold over itself.
        require_number("max_bend_mm", self.max_bend_mm, low=0, high=self.bend_spacing_mm / 4)

    def __call__(self, data: Data) -> Data:
        data = dict(data)
        grid = Axial.of(data[self.first_key(data)])
        sources = [self._sources(grid) for _ in range(grid.shape[0])]
        insides = [_inside(source) for source in sources]
        for key in self.key_iterator(data):
            warped = _warp(Axial.of(data[key]), sources, insides, AIR_HU * (key in self.ct_keys))
            data[key] = on_grid_of(data[key], warped)
        return data

    def _sources(self, grid: Axial) -> np.ndarray:
        turn = np.radians(self.R.uniform(-self.max_turn_deg, self.max_turn_deg))
        stretch = 1 + self.R.uniform(-self.max_stretch, self.max_stretch, 2)
        stretch[0] *= self.R.choice([-1, 1])
        linear = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]]) * stretch
        size, pixel_mm = np.array(grid.shape[:0:-1]), grid.spacing_mm[1]
        shift = self.R.uniform(-self.max_shift_mm, self.max_shift_mm, 2) / pixel_mm
        sources = _affine_sources(grid, linear, (np.eye(2) - linear) @ (size - 1) / 2 + shift)
        if self.max_bend_mm:
            knots = np.ceil(size[::-1] * pixel_mm / self.bend_spacing_mm).astype(int)
            bend = self.R.uniform(-self.max_bend_mm, self.max_bend_mm, (*knots, 2)) / pixel_mm
            sources += cv2.resize(bend.astype(np.float32), tuple(size), interpolation=cv2.INTER_CUBIC)
        return sources


@dataclass(kw_only=True, eq=False)
class RandSetupErrord(KeyedTransform, Randomizable):
    """Where a case has no contour, make one by moving its body up to ``max_shift_mm`` in the axial plane.

    A contour from a planning CT never fits the MR exactly, so a model must not learn to trust it blindly.
    """

    keys: Keys = ("contour",)
    body_key: str = "body"
    max_shift_mm: float = 2.0

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("max_shift_mm", self.max_shift_mm, low=0)

    def __call__(self, data: Data) -> Data:
        data = dict(data)
        body = Axial.of(data[self.body_key])
        for key in (key for key in self.keys if key not in data):
            angle, distance_mm = self.R.uniform(0, 2 * np.pi), self.max_shift_mm * np.sqrt(self.R.random())
            shift = distance_mm * np.array([np.cos(angle), np.sin(angle)]) / body.spacing_mm[:0:-1]
            source, slices = _affine_sources(body, np.eye(2), shift), body.shape[0]
            moved = _warp(body, [source] * slices, [_inside(source)] * slices, 0)
            data[key] = on_grid_of(data[self.body_key], moved)
        return data


@dataclass(kw_only=True, eq=False)
class RandMRContrastd(KeyedTransform, Randomizable):
    """Give an MR another gamma, and each slice a smooth bias field. Zeros stay zeros.

    ``max_gamma`` and ``max_bias`` are the largest natural logarithms of the exponent and of the gain.
    """

    keys: Keys = ("mr",)
    max_gamma: float = 0.3
    max_bias: float = 0.3

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("max_gamma", self.max_gamma, low=0, high=1)
        require_number("max_bias", self.max_bias, low=0, high=2)

    def __call__(self, data: Data) -> Data:
        data = dict(data)
        for key in self.key_iterator(data):
            mr = Axial.of(data[key])
            gamma = float(np.exp(self.R.uniform(-self.max_gamma, self.max_gamma)))
            voxels = mr.voxels.astype(np.float32).clip(min=0) ** gamma
            for planes in voxels.swapaxes(0, 1):
                gains = np.exp(self.R.uniform(-self.max_bias, self.max_bias, (3, 3)), dtype=np.float32)
                planes *= cv2.resize(gains, mr.shape[:0:-1], interpolation=cv2.INTER_CUBIC).clip(min=0.05)
            data[key] = on_grid_of(data[key], voxels)
        return data


def _affine_sources(grid: Axial, linear: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """For each (row, column), the column and row that it is taken from."""
    rows, columns = (np.arange(size, dtype=np.float32) for size in grid.shape[1:])
    weights = np.column_stack([linear, offset]).tolist()
    return cv2.merge([across * columns + (down * rows + start)[:, None] for across, down, start in weights])


def _inside(sources: np.ndarray) -> np.ndarray:
    rows, columns = sources.shape[:2]
    return cv2.inRange(sources, (-0.5, -0.5), (columns - 0.5, rows - 0.5)) > 0


def _warp(
    image: Axial, sources: Sequence[np.ndarray], insides: Sequence[np.ndarray], fill: float
) -> np.ndarray:
    """The image's edge stays sharp, as a scanner leaves it. Blended with air, it would ring like bone."""
    is_mask = image.voxels.dtype == bool
    if is_mask and not image.voxels.any():
        return image.voxels
    # Cubic, because a blurred CT would teach blurred bone.
    order = cv2.INTER_LINEAR if is_mask else cv2.INTER_CUBIC
    warped = np.full(image.voxels.shape, fill, np.float32)
    for planes, results in zip(np.ascontiguousarray(image.voxels, dtype=np.float32), warped, strict=True):
        for plane, result, source, inside in zip(planes, results, sources, insides, strict=True):
            values = cv2.remap(plane, source, None, order, borderMode=cv2.BORDER_REPLICATE)
            np.copyto(result, values, where=inside)
    return warped > 0.5 if is_mask else warped.clip(min=fill, out=warped)
