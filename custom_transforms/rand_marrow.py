from dataclasses import dataclass

import cv2
import numpy as np
from monai.transforms import Randomizable

from custom_transforms.artefact import chosen_slices
from custom_transforms.base import Data, KeyedTransform, Keys, channel_keys, require_number
from custom_transforms.geometry.axial import Axial, on_grid_of
from custom_transforms.mr_body import mr_body

_BONE_HU = 150
_FADE_HU = 400  # from the densest bone that holds marrow to that which is full of it


@dataclass(kw_only=True, eq=False)
class RandMarrowd(KeyedTransform, Randomizable):
    """Light up the inside of the bones of a pair, as fatty marrow does, in the share ``prob`` of its slices.

    A network that knows only dark marrow takes the bright kind for scalp, and loses most of that skull.
    An MR with channels is left alone, since what they would show is not known.
    """

    keys: Keys = ("mr",)
    prob: float = 0.25

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("prob", self.prob, low=0, high=1)

    def __call__(self, data: Data) -> Data:
        data = dict(data)
        if data.get("kind", "pair") != "pair" or channel_keys(data):
            return data
        ct = Axial.of(data["ct"])
        if not (chosen := chosen_slices(data, ct.shape[0], self.prob, self.R)):
            return data
        for key in self.key_iterator(data):
            mr = Axial.of(data[key]).voxels.astype(np.float32)
            for group in chosen:
                cortex_mm, densest_hu, brightness = self.R.uniform([1.0, 900, 0.5], [2.5, 1700, 1.1])
                for index in group:
                    marrow = _marrow(ct.voxels[0, index], ct.spacing_mm[1], cortex_mm, densest_hu)
                    marrow *= mr_body(Axial(mr[:1, index, None], ct.affine))[0]  # none behind a real cut
                    fat = np.percentile(mr[0, index, ::3, ::3], 99.5)
                    mr[:, index] += marrow * (np.float32(brightness * fat) - mr[:, index]).clip(min=0)
            data[key] = on_grid_of(data[key], mr)
        return data


def _marrow(hu: np.ndarray, pixel_mm: float, cortex_mm: float, densest_hu: float) -> np.ndarray:
    """The share of each pixel that is marrow."""
    depth = cv2.distanceTransform(np.greater(hu, _BONE_HU, order="C").view(np.uint8), cv2.DIST_L2, 3)
    inside = (depth - np.float32(max(1, cortex_mm / pixel_mm))).clip(0, 1)  # coarse pixels too
    return cv2.GaussianBlur(inside * ((np.float32(densest_hu) - hu) / _FADE_HU).clip(0, 1), (3, 3), 0.6)
