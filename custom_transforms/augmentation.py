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
    """Mirror, turn, stretch and shift each slice, alike in every key. Pixels must be square."""

    max_turn_deg: float = 10.0
    max_stretch: float = 0.08
    max_shift_mm: float = 4.0
    ct_keys: Sequence[str] = ("ct",)  # padded with air, not with 0

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("max_turn_deg", self.max_turn_deg, low=0, high=180)
        require_number("max_stretch", self.max_stretch, low=0, high=0.5)
        require_number("max_shift_mm", self.max_shift_mm, low=0)

    def __call__(self, data: Data) -> Data:
        data = dict(data)
        grid = Axial.of(data[self.first_key(data)])
        poses = [self._pose(grid) for _ in range(grid.shape[0])]
        for key in self.key_iterator(data):
            data[key] = on_grid_of(
                data[key], _warp(Axial.of(data[key]), poses, AIR_HU * (key in self.ct_keys))
            )
        return data

    def _pose(self, grid: Axial) -> np.ndarray:
        turn = np.radians(self.R.uniform(-self.max_turn_deg, self.max_turn_deg))
        stretch = 1 + self.R.uniform(-self.max_stretch, self.max_stretch, 2)
        stretch[0] *= self.R.choice([-1, 1])
        linear = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]]) * stretch
        centre = (np.array(grid.shape[:0:-1]) - 1) / 2
        shift = self.R.uniform(-self.max_shift_mm, self.max_shift_mm, 2) / grid.spacing_mm[:0:-1]
        return np.column_stack([linear, centre + shift - linear @ centre])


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
            poses = [np.column_stack([np.eye(2), shift])] * body.shape[0]
            data[key] = on_grid_of(data[self.body_key], _warp(body, poses, 0))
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
            for plane in voxels[0]:
                gains = np.exp(self.R.uniform(-self.max_bias, self.max_bias, (3, 3)), dtype=np.float32)
                plane *= cv2.resize(gains, plane.shape[::-1], interpolation=cv2.INTER_CUBIC).clip(min=0.05)
            data[key] = on_grid_of(data[key], voxels)
        return data


def _warp(image: Axial, poses: Sequence[np.ndarray], fill: float) -> np.ndarray:
    is_mask = image.voxels.dtype == bool
    # Cubic, because a blurred CT would teach blurred bone.
    flags = cv2.INTER_LINEAR if is_mask else cv2.INTER_CUBIC
    planes = np.ascontiguousarray(image.voxels[0], dtype=np.float32)
    warped = np.stack(
        [
            cv2.warpAffine(plane, pose, plane.shape[::-1], flags=flags, borderValue=(fill,))
            for plane, pose in zip(planes, poses, strict=True)
        ]
    )[None]
    return warped > 0.5 if is_mask else warped.clip(min=fill)
