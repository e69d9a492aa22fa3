"""A statistical model of the back of a head.

Seen from a point inside the skull, the skin's distance is a smooth function of direction, and so a short sum
of cosines. A cohort gives the mean and covariance of their weights. Part of a head then says what the rest is
like.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from nibabel.affines import apply_affine
from scipy.interpolate import LinearNDInterpolator

from custom_transforms.base import Data
from custom_transforms.geometry.axial import AXIAL_DIRECTIONS, Axial, last_row
from synthetic_ct.data.profile import Profile
from synthetic_ct.data.regions import NECK, VERTEX, regions_of
from synthetic_ct.data.survey import head_cut

_CROWN_MM, _CENTRE_BELOW_MM = 30.0, 80.0  # from the top of the head
_SPANS = np.radians([[-48, 70], [-68, 68]])  # upwards and sideways from straight back, short of the ears
_ORDERS = np.indices((14, 12)).reshape(2, -1)
_STEP_MM = 4.0  # between the points that are used
_SKIN_ERROR_MM = 2.0
_LEAST_HEADS = 10
#: Of each weight: how far any head may be from a sphere, and how far from all the heads of a cohort.
_ANY_MM, _UNSEEN_MM = (size_mm / (1 + (_ORDERS**2).sum(axis=0) / 4) for size_mm in (10.0, 3.0))


@dataclass(frozen=True)
class BackView:
    """A head's outline from behind. ``ends`` give, for each (slice, column), the row of the skin or NaN."""

    to_centre: np.ndarray  # the affine from voxels to millimetres upwards, backwards and leftwards
    shape: tuple[int, int]

    @classmethod
    def of(cls, body: Axial) -> "BackView | None":
        """There is none unless the outline is a volume with the top of a head."""
        if min(body.shape) == 1 or VERTEX not in regions_of(body):
            return None
        to_world = np.vstack([AXIAL_DIRECTIONS.T @ body.affine[:3], [0, 0, 0, 1]])
        steps = np.maximum(1, (_STEP_MM / 2 / body.spacing_mm).astype(int))
        points = apply_affine(
            to_world, np.argwhere(body.voxels[0, :: steps[0], :: steps[1], :: steps[2]]) * steps
        )
        top_mm = np.partition(points[:, 0], -50)[-50]  # below any speck
        centre = [top_mm - _CENTRE_BELOW_MM, *points[points[:, 0] > top_mm - _CROWN_MM, 1:].mean(axis=0)]
        to_world[:3, 3] -= centre
        return cls(to_world, (body.shape[0], body.shape[2]))

    def fitted(self, ends: np.ndarray, mean: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        """The likeliest weights, given those points of the skin."""
        spacing_mm = np.linalg.norm(self.to_centre[:3, [0, 2]], axis=0)
        steps = np.maximum(1, (_STEP_MM / spacing_mm).round().astype(int))
        slices, columns = (np.argwhere(np.isfinite(ends[:: steps[0], :: steps[1]])) * steps).T
        up, back, left = apply_affine(self.to_centre, np.c_[slices, ends[slices, columns], columns]).T
        angles = np.c_[np.arctan2(up, np.hypot(back, left)), np.arctan2(left, back)]
        inside = ((angles > _SPANS[:, 0]) & (angles < _SPANS[:, 1])).all(axis=1)
        basis, radii_mm = _basis(angles[inside]), np.linalg.norm([up, back, left], axis=0)[inside]
        precision = basis.T @ basis + _SKIN_ERROR_MM**2 * np.linalg.inv(covariance)
        return mean + np.linalg.solve(precision, basis.T @ (radii_mm - basis @ mean))

    def completed(self, ends: np.ndarray, cohort: Profile) -> np.ndarray:
        """The ends of the whole head that best fits those that are known."""
        weights = self.fitted(ends, np.array(cohort["mean"]), cohort["covariance"] + np.diag(_UNSEEN_MM**2))
        angles = np.stack(np.meshgrid(*np.linspace(_SPANS[:, 0], _SPANS[:, 1], 48).T), axis=-1).reshape(-1, 2)
        up, side = angles.T
        directions = np.c_[np.sin(up), np.cos(up) * np.cos(side), np.cos(up) * np.sin(side)]
        skin = apply_affine(np.linalg.inv(self.to_centre), directions * (_basis(angles) @ weights)[:, None])
        return LinearNDInterpolator(skin[:, ::2], skin[:, 1])(*np.indices(self.shape))


def skin_ends(body: np.ndarray) -> np.ndarray:
    ends = last_row(body)
    return np.where(ends >= 0, ends + 0.5, np.nan)


def shape_of(case: Data) -> list[float] | None:
    """The weights of a surveyed head, if it is complete from its top to its neck."""
    body = Axial.of(case["mr_outline"])
    if head_cut(case).slices.any() or not (view := BackView.of(body)) or NECK not in regions_of(body):
        return None
    sphere = np.where(_ORDERS.any(axis=0), 0, 100.0)
    return view.fitted(skin_ends(body.voxels[0]), sphere, np.diag(_ANY_MM**2)).tolist()


def shape_cohort(heads: Sequence[Sequence[float]]) -> Profile:
    """Their mean and covariance with their mirror images, if they are enough to tell."""
    if len(heads) < _LEAST_HEADS:
        return {}
    both = np.concatenate([heads, np.multiply(heads, (-1) ** _ORDERS[1])])
    return {"head_shape": {"mean": both.mean(axis=0).tolist(), "covariance": np.cov(both.T).tolist()}}


def _basis(angles: np.ndarray) -> np.ndarray:
    phases = np.pi * (angles - _SPANS[:, 0]) / (_SPANS[:, 1] - _SPANS[:, 0])
    return np.cos(phases[..., None] * _ORDERS).prod(axis=1)
