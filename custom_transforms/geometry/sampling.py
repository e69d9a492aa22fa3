"""Values of an image at any points, as (point, RAS millimetres)."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from custom_transforms.geometry.axial import Axial


class Sampler:
    """Differentiable interpolation of (channel, slice, row, column). Beyond the edge, the edge holds."""

    def __init__(self, voxels: Tensor, affine: np.ndarray) -> None:
        self.voxels = voxels
        self.affine = affine
        # grid_sample wants (column, row, slice), running from −1 to 1 between the outer faces.
        size = np.array(voxels.shape[1:])
        scaled = 2 * np.linalg.inv(affine)[:3] / size[:, None]
        scaled[:, 3] += 1 / size - 1
        self._to_unit = torch.tensor(scaled[::-1].copy(), dtype=torch.float32)
        self._limits = torch.tensor(1 + 0.002 / size[::-1, None], dtype=torch.float32)  # for rounding

    @classmethod
    def of(cls, image: Axial) -> "Sampler":
        return cls(torch.from_numpy(np.ascontiguousarray(image.voxels, dtype=np.float32)), image.affine)

    def __call__(self, points: Tensor) -> Tensor:
        """Values as (channel, point)."""
        # grid_sample runs in parallel over its batch alone, and its gradient for the voxels is per item.
        threads = 1 if self.voxels.requires_grad else torch.get_num_threads()
        grid = F.pad(self._unit(points), (0, -len(points) % threads)).T
        batch = self.voxels.expand(threads, *self.voxels.shape)
        grid = grid.view(threads, 1, 1, len(grid) // threads, 3)
        values = F.grid_sample(batch, grid, padding_mode="border", align_corners=False)
        return values.transpose(0, 1).flatten(1)[:, : len(points)]

    def covers(self, points: Tensor) -> Tensor:
        """Whether each point is inside the image's outer faces."""
        return self._unit(points.detach()).abs_().sub_(self._limits).amax(dim=0) <= 0

    def _unit(self, points: Tensor) -> Tensor:
        """As (axis, point), since rows of three leave the vector units idle."""
        return torch.addmm(self._to_unit[:, 3:], self._to_unit[:, :3], points.T)


def points_of(mask: np.ndarray, affine: np.ndarray) -> Tensor:
    """The centres of the set voxels of (slice, row, column)."""
    to_world = torch.tensor(affine[:3], dtype=torch.float32)
    return torch.addmm(
        to_world[:, 3:], to_world[:, :3], torch.from_numpy(np.array(mask.nonzero(), np.float32))
    ).T
