"""Simulate an MR whose field of view ends inside the back of the head."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from monai.transforms import Randomizable

from custom_transforms.axial import Axial, on_grid_of
from custom_transforms.base import Data, KeyedTransform, Keys, require_number
from custom_transforms.neck import neck_and_jaw_mm


@dataclass(kw_only=True, eq=False)
class _Truncation(KeyedTransform):
    keys: Keys = ("mr",)
    body_key: str = "body"
    region_key: str = "truncated_region"

    def _cut(self, data: Data, depth_mm: float | np.ndarray, *, per_slice: bool, tilt_deg: float = 0) -> Data:
        body = Axial.of(data[self.body_key])
        head_above_mm = data["head_above_mm"] if "head_above_mm" in data else neck_and_jaw_mm(body)[1]
        backwards = np.array([np.sin(np.radians(tilt_deg)), -np.cos(np.radians(tilt_deg)), 0])
        per_slice_mm, per_row_mm, per_column_mm = backwards @ body.affine[:3, :3]
        slices, rows, columns = body.shape
        in_plane_mm = np.add.outer(per_row_mm * np.arange(rows), per_column_mm * np.arange(columns))
        offset_mm = per_slice_mm * np.arange(slices)

        last_voxel_mm = offset_mm + [in_plane_mm[plane > 0].max(initial=-np.inf) for plane in body.voxels[0]]
        last_voxel_mm[body.slice_levels_mm < head_above_mm] = -np.inf
        skin_mm = (last_voxel_mm if per_slice else last_voxel_mm.max()) + per_row_mm / 2
        cut_mm = skin_mm - depth_mm + 1e-3  # a voxel whose centre is on the cut stays, whatever the rounding
        cut_mm = np.where(last_voxel_mm > cut_mm, cut_mm, np.inf)
        region = (in_plane_mm > (cut_mm - offset_mm)[:, None, None])[None]

        data = {**data, self.region_key: on_grid_of(data[self.body_key], region)}
        for key in self.key_iterator(data):
            data[key] = on_grid_of(data[key], Axial.of(data[key]).voxels * ~region)
        return data


@dataclass(kw_only=True, eq=False)
class TruncatePosteriord(_Truncation):
    """Zero the back ``depth_mm`` of the head, and add a mask of all that lies behind the cut.

    The depth counts from the head's most posterior point in ``body_key``, as a scanner cuts, or with
    ``per_slice`` from each slice's own. Slices below ``head_above_mm`` (see ``FindHeadd``) stay whole.

    >>> import torch; from monai.data import MetaTensor
    >>> head = MetaTensor(torch.ones(1, 1, 8, 1))  # RAS, so the back comes first
    >>> TruncatePosteriord(depth_mm=3)({"mr": head, "body": head})["mr"].flatten().tolist()
    [0.0, 0.0, 0.0, 1.0, 1.0, 1.0, 1.0, 1.0]
    """

    depth_mm: float
    per_slice: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("depth_mm", self.depth_mm, low=0, high=100)

    def __call__(self, data: Data) -> Data:
        return self._cut(data, self.depth_mm, per_slice=self.per_slice)


@dataclass(kw_only=True, eq=False)
class RandTruncatePosteriord(_Truncation, Randomizable):
    """As ``TruncatePosteriord``, with depths drawn afresh from the range ``depth_mm``.

    An image is cut with probability ``prob``. It is then cut at one plane with probability
    ``plane_prob``, and otherwise to a depth of its own in each slice, as the paper does. The cut turns
    about the body's long axis by up to ``max_tilt_deg``, as the edge of an oblique scan does.
    """

    depth_mm: Sequence[float] = (5.0, 25.0)
    prob: float = 1.0
    plane_prob: float = 0.0
    max_tilt_deg: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if np.shape(self.depth_mm) != (2,):
            raise ValueError(f"depth_mm must be a range such as [5, 25], not {self.depth_mm!r}")
        require_number("the least depth_mm", self.depth_mm[0], low=0, high=100)
        require_number("the greatest depth_mm", self.depth_mm[1], low=self.depth_mm[0], high=100)
        require_number("prob", self.prob, low=0, high=1)
        require_number("plane_prob", self.plane_prob, low=0, high=1)
        require_number("max_tilt_deg", self.max_tilt_deg, low=0, high=45)

    def __call__(self, data: Data) -> Data:
        if self.R.random() >= self.prob:
            return self._cut(data, 0, per_slice=False)
        per_slice = self.R.random() >= self.plane_prob
        slices = Axial.of(data[self.body_key]).shape[0] if per_slice else 1
        depth_mm = self.R.uniform(self.depth_mm[0], self.depth_mm[1], slices)
        tilt_deg = self.max_tilt_deg * self.R.uniform(-1, 1) ** 3  # most scans are straight
        return self._cut(data, depth_mm, per_slice=per_slice, tilt_deg=tilt_deg)
