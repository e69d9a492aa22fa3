from dataclasses import dataclass

import cv2
import numpy as np
from monai.transforms import Randomizable

from custom_transforms.base import Data, KeyedTransform, Keys, channel_keys, require_number
from custom_transforms.geometry.axial import Axial, on_grid_of


@dataclass(kw_only=True, eq=False)
class RandMRContrastd(KeyedTransform, Randomizable):
    """Give an MR another gamma, and each slice a smooth bias field. Zeros stay zeros.

    ``max_gamma`` and ``max_bias`` are the largest natural logarithms of the exponent and of the gain.
    The MR's channels get the same field and no gamma, so that water and fat keep their ratio.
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
            bias = np.stack([self._bias(mr) for _ in range(1 if data.get("keep_3d") else mr.shape[0])])
            data[key] = on_grid_of(data[key], np.multiply(voxels, bias, out=voxels))
            for channel in channel_keys(data, key):
                data[channel] = on_grid_of(data[channel], Axial.of(data[channel]).voxels * bias)
        return data

    def _bias(self, mr: Axial) -> np.ndarray:
        gains = np.exp(self.R.uniform(-self.max_bias, self.max_bias, (3, 3)), dtype=np.float32)
        return cv2.resize(gains, mr.shape[:0:-1], interpolation=cv2.INTER_CUBIC).clip(min=0.05)
