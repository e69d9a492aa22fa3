from dataclasses import dataclass

import numpy as np
from monai.transforms import Randomizable

from custom_transforms.base import Data, KeyedTransform, Keys, require_number
from custom_transforms.geometry.axial import Axial, on_grid_of
from custom_transforms.geometry.warping import affine_sources, inside_of, warp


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
            source, slices = affine_sources(body, np.eye(2), shift), body.shape[0]
            moved = warp(body, [source] * slices, [inside_of(source)] * slices, 0)
            data[key] = on_grid_of(data[self.body_key], moved)
        return data
