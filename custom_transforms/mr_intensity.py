"""Bring the arbitrary units of MR to a fixed range, in which the background is 0."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from custom_transforms.axial import Axial, on_grid_of
from custom_transforms.base import Data, KeyedTransform, Keys, require_number


@dataclass(kw_only=True, eq=False)
class MRWindow(KeyedTransform):
    """Map a range of signals to [0, ``top``], and zero what is over ``margin_mm`` from ``<key>_body``."""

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
        for key in self.key_iterator(data):
            scaled = np.subtract(Axial.of(data[key]).voxels, low, dtype=np.float32)
            scaled *= self.top / (high - low) if high > low else 0
            scaled.clip(0, self.top, out=scaled)
            scaled *= self._kept(Axial.of(data[f"{key}_body"]))
            data[key] = on_grid_of(data[key], scaled)
        return data

    def _kept(self, body: Axial) -> np.ndarray:
        kept = np.greater(body.voxels, 0, order="C")
        if self.margin_mm:
            box = np.ones(2 * np.round(self.margin_mm / body.spacing_mm[1:]).astype(int) + 1, np.uint8)
            for plane in kept.view(np.uint8).reshape(-1, *body.shape[1:]):
                cv2.dilate(plane, box, plane)
        return kept


@dataclass(kw_only=True, eq=False)
class ZScoreMRd(MRWindow):
    """Z-score within ``<key>_body``, and map ``z_range`` to [0, ``top``].

    The first key gives the statistics for all, so a complete MR can be scaled as its truncated form is.

    >>> import torch; from monai.data import MetaTensor
    >>> mr = MetaTensor(torch.tensor([7.0, 10, 30]).view(1, 3, 1, 1))
    >>> ZScoreMRd(z_range=(-2, 2))({"mr": mr, "mr_body": mr > 8})["mr"].flatten().tolist()
    [0.0, 0.25, 0.75]
    """

    z_range: Sequence[float] = (-3.0, 5.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if np.shape(self.z_range) != (2,) or not self.z_range[0] < self.z_range[1]:
            raise ValueError(f"z_range must be a range such as [-3, 5], not {self.z_range!r}")

    def window(self, signal: np.ndarray) -> tuple[float, float]:
        mean, deviation = float(signal.mean()), float(signal.std())
        return mean + self.z_range[0] * deviation, mean + self.z_range[1] * deviation

    def window_in_words(self) -> str:
        return f"the body's z-scores from {self.z_range[0]:g} to {self.z_range[1]:g}"


@dataclass(kw_only=True, eq=False)
class PercentileMRd(MRWindow):
    """Map 0 to 0 and a percentile of ``<key>_body`` to ``top``."""

    percentile: float = 99.5

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("percentile", self.percentile, low=50, high=100)

    def window(self, signal: np.ndarray) -> tuple[float, float]:
        return 0.0, float(np.percentile(signal, self.percentile))

    def window_in_words(self) -> str:
        return f"0 to the body's percentile {self.percentile:g}"
