"""Bring the arbitrary units of MR to a fixed range, in which the background is 0."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from custom_transforms.base import Data, KeyedTransform, Keys, require_number
from custom_transforms.geometry.axial import Axial, on_grid_of

CHANNEL_PERCENTILE = 99.5
WATER_AND_FAT = ["water", "fat"]


def sharing_a_scale(channels: Sequence[str]) -> list[list[str]]:
    """
    >>> sharing_a_scale(["fat", "t2", "water"])
    [['water', 'fat'], ['t2']]
    """
    dixon = [name for name in WATER_AND_FAT if name in channels]
    return [group for group in (dixon, *([name] for name in channels if name not in dixon)) if group]


@dataclass(kw_only=True, eq=False)
class MRWindow(KeyedTransform):
    """Map a range of signals to [0, ``top``], and zero what is over ``margin_mm`` from ``<key>_body``.

    Each of the MR's channels has units of its own, so it runs from 0 to its own 99.5th percentile. Water and
    fat share the scale of their sum, and keep their ratio in every voxel.
    """

    keys: Keys = ("mr",)
    top: float = 1.0
    margin_mm: float = 0.0  # kept round the body, where a threshold may have missed dark eyes, skin or bone

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("margin_mm", self.margin_mm, low=0, high=50)

    @abstractmethod
    def window(self, signal: np.ndarray) -> tuple[float, float]:
        """The signals that become 0 and ``top``."""

    @abstractmethod
    def window_in_words(self) -> str: ...

    def __call__(self, data: Data) -> Data:
        data = dict(data)
        mr, body = (Axial.of(data[key]).voxels for key in (self.keys[0], f"{self.keys[0]}_body"))
        signal = mr[body > 0]
        low, high = self.window(signal) if len(signal) else (0, 0)
        groups = sharing_a_scale(data.get("channels", ()))
        tops = [(group, self._top_signal(data, group, body[0] > 0)) for group in groups]
        for key in self.key_iterator(data):
            scaled = np.subtract(Axial.of(data[key]).voxels, low, dtype=np.float32)
            scaled *= self.top / (high - low) if high > low else 0
            scaled.clip(0, self.top, out=scaled)
            kept = self._kept(Axial.of(data[f"{key}_body"]))
            data[key] = on_grid_of(data[key], np.multiply(scaled, kept, out=scaled))
            for group, top_signal in tops:
                names = [f"{key}_{channel}" for channel in group]
                images = [Axial.of(data[name]).voxels.clip(min=0) for name in names]
                gain = np.float32(self.top) * kept / np.maximum(sum(images), top_signal, dtype=np.float32)
                data |= {
                    name: on_grid_of(data[name], image * gain)
                    for name, image in zip(names, images, strict=True)
                }
        return data

    def _top_signal(self, data: Data, group: list[str], body: np.ndarray) -> float:
        total: Any = sum(Axial.of(data[f"{self.keys[0]}_{channel}"]).voxels[0][body] for channel in group)
        return max(float(np.percentile(total, CHANNEL_PERCENTILE)), 1e-9) if len(total) else 1.0

    def _kept(self, body: Axial) -> np.ndarray:
        kept = np.greater(body.voxels, 0, order="C")
        if self.margin_mm:
            box = np.ones(2 * np.round(self.margin_mm / body.spacing_mm[1:]).astype(int) + 1, np.uint8)
            for plane in kept.view(np.uint8).reshape(-1, *body.shape[1:]):
                cv2.dilate(plane, box, plane)
        return kept
