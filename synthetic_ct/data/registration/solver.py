"""Registration by gradient descent on the mutual information at random points of the MR's body.

Points and displacements are RAS millimetres. The transform maps a point of the MR to the CT.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import repeat

import cv2
import numpy as np
import torch
from nibabel.affines import from_matvec
from torch import Tensor
from torch.nn import functional as F

from custom_transforms.ct_body import TISSUE_ABOVE_HU
from custom_transforms.geometry.axial import AIR_HU, Axial
from custom_transforms.geometry.grid import patient_grid, without_zeroed_back
from custom_transforms.geometry.morphology import disc
from custom_transforms.geometry.resampling import resample
from custom_transforms.geometry.sampling import Sampler, points_of
from custom_transforms.mr_body import mr_body
from synthetic_ct.data.coverage import blank_slices
from synthetic_ct.data.registration.alignment import ct_contrast
from synthetic_ct.data.registration.information import mutual_information
from synthetic_ct.errors import InputError

_COARSE_MM, _FINE_MM = 5.0, 1.5
_AIR_ROUND_BODY_MM = 8.0
_LEVER_MM = 80.0  # a turn is counted as the distance that it moves a point this far from the centre
_START_STEP_MM = 12.0
_KNOT_MM = 12.0
_STIFFNESS = 0.6
_BINS = 20
_SLAB_SLICES = 16
_INVERSE_STEPS = 12


class _Level:
    """Both images at one resolution."""

    def __init__(self, mr: Axial, ct: Axial, spacing_mm: float) -> None:
        mr = resample(mr, *patient_grid(mr, spacing_mm, slice_mm=max(spacing_mm, mr.spacing_mm[0])), fill=-1)
        ct = resample(
            ct, *patient_grid(ct, spacing_mm, slice_mm=max(spacing_mm, ct.spacing_mm[0])), fill=AIR_HU
        )
        signal = mr.voxels.clip(min=0)
        body = mr_body(Axial(signal, mr.affine))
        if not body.any() or ct.voxels.max() < TISSUE_ABOVE_HU:
            raise InputError(f"no body was found in its {'CT' if body.any() else 'MR'}")
        margin = disc(_AIR_ROUND_BODY_MM, spacing_mm, spacing_mm)
        near = np.stack([cv2.dilate(plane, margin) for plane in body.view(np.uint8)]) > 0
        self.points = points_of(near & (mr.voxels[0] >= 0), mr.affine)
        self.mr_body, self.ct_body = (
            points_of(body, mr.affine),
            points_of(ct.voxels[0] > TISSUE_ABOVE_HU, ct.affine),
        )
        self.mr = Sampler.of(Axial((signal / np.percentile(signal[0][body], 99.5)).clip(max=1), mr.affine))
        self.ct = Sampler.of(Axial(ct_contrast(ct.voxels), ct.affine))
        self._jitter_mm = torch.tensor(np.abs(mr.affine[:3, :3]) @ np.greater(mr.shape, 1)).float()
        self._random = torch.Generator().manual_seed(0)

    def draw(self, count: int) -> Tensor:
        """One point from each of that many equal parts of the body, which are then read in order."""
        shares = torch.rand(4, count, generator=self._random)
        chosen = (torch.arange(count) + shares[0].double()).mul_(len(self.points) / count).long()
        # Off the voxel centres, or the grids' own alignment would attract the result.
        return self.points.T.index_select(1, chosen).addcmul_(shares[1:] - 0.5, self._jitter_mm[:, None]).T

    def information(self, in_mr: Tensor, in_ct: Tensor) -> Tensor:
        """Over the points that the CT covers, weighted by their share so that overlap pays."""
        covered = self.ct.covers(in_ct)
        if len(kept := covered.nonzero()[:, 0]) < 100:
            return in_ct.sum() * 0
        values = (
            image(points)[0].index_select(0, kept) for image, points in ((self.ct, in_ct), (self.mr, in_mr))
        )
        shared = mutual_information(*values, bins=_BINS)
        return shared * covered.float().mean().sqrt()


class Registration:
    """Register a CT, with its couch removed, to an MR: rigidly from any start, then deformably."""

    def __init__(self, mr: Axial, ct: Axial, *, deformable: bool = True) -> None:
        mr = without_zeroed_back(mr)
        coarse, fine = _Level(mr, ct, _COARSE_MM), _Level(mr, ct, _FINE_MM)
        self._centre = coarse.mr_body.mean(dim=0)
        # One slice can only shift and turn in its own plane.
        normal = torch.eye(3)[np.abs(mr.affine[:3, 0]).argmax()]
        self._free = torch.ones(6) if mr.shape[0] > 1 else torch.cat([1 - normal, normal])
        self._field: Sampler | None = None

        poses = [
            self._fit_rigid(coarse, start, steps=80, step_mm=3, points=2500) for start in self._starts(coarse)
        ]
        pose = self._ranked(fine, poses)[0]
        self._pose = self._fit_rigid(fine, pose, steps=120, step_mm=0.6, points=12_000)
        if deformable:
            self._fit_field(mr, coarse, fine)

        points = fine.draw(50_000)
        self.mutual_information = float(fine.information(points, self(points)))
        self.shift_mm = float(self._pose[:3].norm())
        self.turn_deg = math.degrees(self._pose[3:].norm() / _LEVER_MM)
        self.warp_mm = float(self._field(points).norm(dim=0).max()) if self._field else 0.0

    def __call__(self, points: Tensor) -> Tensor:
        return self._rigid(self._pose, points + self._field(points).T if self._field else points)

    def move(self, image: Axial, affine: np.ndarray, shape: Sequence[int], *, fill: float = 0.0) -> Axial:
        """Bring an image from the CT's space onto a grid in the MR's. A mask stays a mask."""
        volume, plane = Sampler.of(image), points_of(np.ones((1, *shape[1:]), bool), affine)
        moved = np.empty((1, *shape), np.float32)
        for index, shifts in enumerate(self._shifts(affine, shape)):
            in_ct = self._rigid(self._pose, plane + torch.tensor(index * affine[:3, 0]).float() + shifts)
            moved[0, index] = torch.where(volume.covers(in_ct), volume(in_ct)[0], fill).view(*shape[1:])
        return Axial(moved > 0.5 if image.voxels.dtype == bool else moved, affine)

    def move_points(self, points_mm: np.ndarray) -> np.ndarray:
        """Bring points from the CT's space to the MR's."""
        in_ct = torch.tensor(points_mm, dtype=torch.float32)
        rigid = (in_ct - self._centre - self._pose[:3]) @ self._turn(self._pose) + self._centre
        in_mr = rigid
        for _ in range(_INVERSE_STEPS):  # converges, since the field's strain is well under 1
            in_mr = rigid - self._field(in_mr).T if self._field else rigid
        return in_mr.double().numpy()

    def coverage(self, ct: Axial, affine: np.ndarray, shape: Sequence[int]) -> Axial:
        """Where the CT has a slice that is not mere fill."""
        scanned = np.ones((1, *ct.shape), bool) & ~blank_slices(ct)[:, None, None]
        return self.move(Axial(scanned, ct.affine), affine, shape)

    def _shifts(self, affine: np.ndarray, shape: Sequence[int]) -> Iterator[Tensor | float]:
        """The field at each slice of a grid, which is far quicker than at as many loose points."""
        if not self._field:
            yield from repeat(0.0, shape[0])
            return
        field = Axial(self._field.voxels.numpy(), self._field.affine)
        for first in range(0, shape[0], _SLAB_SLICES):
            slab = (
                affine @ from_matvec(np.eye(3), [first, 0, 0]),
                (min(_SLAB_SLICES, shape[0] - first), *shape[1:]),
            )
            shifts = resample(field, *slab, reach=[np.inf] * 3, mode="linear").voxels
            yield from torch.from_numpy(shifts).flatten(2).permute(1, 2, 0)

    def _rigid(self, pose: Tensor, points: Tensor) -> Tensor:
        return torch.addmm((self._centre + pose[:3])[:, None], self._turn(pose), (points - self._centre).T).T

    @staticmethod
    def _turn(pose: Tensor) -> Tensor:
        return torch.linalg.matrix_exp(torch.linalg.cross(torch.eye(3), (pose[3:] / _LEVER_MM).expand(3, 3)))

    def _starts(self, level: _Level) -> list[Tensor]:
        """Where the headers put the scans, and the best few places along the CT with the bodies centred."""
        mr, ct = level.mr_body, level.ct_body
        half_mm = float(mr[:, 2].max() - mr[:, 2].min()) / 2 + _COARSE_MM
        starts = []
        for level_mm in np.arange(float(ct[:, 2].min()), float(ct[:, 2].max()) + 1, _START_STEP_MM):
            if len(slab := ct[(ct[:, 2] - level_mm).abs() <= half_mm]):
                centre = torch.tensor([*slab[:, :2].mean(dim=0), float(level_mm)])
                starts.append(F.pad(centre - self._centre, (0, 3)))
        return [torch.zeros(6), *self._ranked(level, starts)[:4]]

    def _ranked(self, level: _Level, poses: list[Tensor]) -> list[Tensor]:
        points = level.draw(10_000)
        return sorted(poses, key=lambda pose: -float(level.information(points, self._rigid(pose, points))))

    def _fit_rigid(self, level: _Level, start: Tensor, *, steps: int, step_mm: float, points: int) -> Tensor:
        change = torch.zeros(6, requires_grad=True)

        def loss() -> Tensor:
            drawn = level.draw(points)
            return -level.information(drawn, self._rigid(start + change * self._free, drawn))

        _descend(change, loss, steps=steps, step_mm=step_mm)
        return start + change.detach() * self._free

    def _fit_field(self, mr: Axial, coarse: _Level, fine: _Level) -> None:
        affine, shape = patient_grid(mr, _KNOT_MM, slice_mm=_KNOT_MM)
        knots = torch.zeros(3, *shape, requires_grad=True)

        def field() -> Tensor:
            smooth = knots * self._free[:3, None, None, None]
            for _ in range(3):  # three box filters make a spline
                smooth = F.avg_pool3d(F.pad(smooth, (1,) * 6, mode="replicate"), 3, stride=1)
            return smooth

        def loss(level: _Level) -> Tensor:
            self._field, drawn = Sampler(field(), affine), level.draw(20_000)
            strains = [
                self._field.voxels.diff(dim=axis + 1) / _KNOT_MM for axis in range(3) if shape[axis] > 1
            ]
            return _STIFFNESS * sum(strain.square().mean() for strain in strains) - level.information(
                drawn, self(drawn)
            )

        _descend(knots, lambda: loss(coarse), steps=50, step_mm=0.6)
        _descend(knots, lambda: loss(fine), steps=150, step_mm=0.4)
        self._field = Sampler(field().detach(), affine)


def _descend(values: Tensor, loss: Callable[[], Tensor], *, steps: int, step_mm: float) -> None:
    optimizer = torch.optim.Adam([values], lr=step_mm)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for _ in range(steps):
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()
        schedule.step()
