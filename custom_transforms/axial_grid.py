from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from custom_transforms.axial import AIR_HU, AXIAL_DIRECTIONS, Axial
from custom_transforms.base import Data, KeyedTransform, require_number
from custom_transforms.resampling import resample


@dataclass(kw_only=True, eq=False)
class AxialGridd(KeyedTransform):
    """Resample images onto one grid along the patient's axes, with empty room behind the MR.

    The first key, the MR, sets the grid. It has square pixels of ``spacing_mm`` and the MR's own slice
    spacing. Rows of zeros at the back are not counted as part of the MR, so the zeroed and the cropped
    form of a scan get the same grid.

    >>> import torch; from monai.data import MetaTensor
    >>> mr = MetaTensor(torch.ones(1, 20, 40, 3))
    >>> AxialGridd(keys="mr", spacing_mm=2, room_behind_mm=10)({"mr": mr})["mr"].shape
    torch.Size([1, 3, 25, 10])
    """

    spacing_mm: float
    room_behind_mm: float = 0.0
    ct_keys: Sequence[str] = ("ct",)  # padded with air, not with 0

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("spacing_mm", self.spacing_mm, low=0.2, high=20)
        require_number("room_behind_mm", self.room_behind_mm, low=0, high=200)

    def __call__(self, data: Data) -> Data:
        data = dict(data)
        mr = Axial.of(data[self.keys[0]])
        seen = without_zeroed_back(mr)
        affine, shape = patient_grid(seen, self.spacing_mm, room_behind_mm=self.room_behind_mm)
        for key in self.key_iterator(data):
            source = seen if key == self.keys[0] else Axial.of(data[key])
            # The end slices of a tilted stack are repeated, or the axial slices there would look cut off.
            shares_stack = source.shape[0] == mr.shape[0] and np.allclose(source.affine, mr.affine, atol=1e-3)
            reach = (np.inf if shares_stack else 0.5, 0.5, 0.5)
            fill = AIR_HU if key in self.ct_keys else 0
            data[key] = resample(source, affine, shape, fill=fill, reach=reach).image()
        return data


def patient_grid(
    image: Axial, spacing_mm: float, *, slice_mm: float | None = None, room_behind_mm: float = 0
) -> tuple[np.ndarray, list[int]]:
    """The affine and shape of a grid along the patient's axes that holds ``image``."""
    corners = np.array(list(product(*[(-0.5, size - 0.5) for size in image.shape], [1])))
    corners_mm = corners @ image.affine[:3].T @ AXIAL_DIRECTIONS
    extent_mm = np.ptp(corners_mm, axis=0) + np.array([0, room_behind_mm, 0])
    steps_mm = np.minimum(
        [slice_mm or image.spacing_mm[0], spacing_mm, spacing_mm], [extent_mm[0], np.inf, np.inf]
    )
    affine = np.eye(4)
    affine[:3, :3] = AXIAL_DIRECTIONS * steps_mm
    affine[:3, 3] = AXIAL_DIRECTIONS @ (corners_mm.min(axis=0) + steps_mm / 2)
    return affine, [max(1, int(count + 0.499)) for count in extent_mm / steps_mm]


def without_zeroed_back(mr: Axial) -> Axial:
    """Crop off the rows at the back that hold nothing but zeros."""
    rows = mr.shape[1]
    while rows > 1 and not mr.voxels[:, :, rows - 1].any():
        rows -= 1
    return Axial(mr.voxels[:, :, :rows], mr.affine)
