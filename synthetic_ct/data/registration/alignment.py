"""A quick test of whether a CT or a channel is plainly not aligned with its MR."""

from collections.abc import Callable

import numpy as np
import torch

from custom_transforms.geometry.axial import AIR_HU, Axial
from custom_transforms.geometry.overlap import dice
from custom_transforms.geometry.resampling import resample
from synthetic_ct.data.registration.information import mutual_information

_LEAST_DICE = 0.85
_SHIFTS_MM = (-24, -12, 12, 24)
_CHANNEL_SHIFTS_VOXELS = (1, 2, 3, 5, 8, 12, 20)
_LEAST_CHANNEL_SHIFT_MM = 2.5  # less may be chemical shift
_CHANCE = 0.1  # nats, which an unrelated image can reach
_CLEARLY_BETTER = 1.2
_POINTS = 5000
_BINS = 12

_Binning = Callable[[np.ndarray], np.ndarray]


def ct_contrast(ct_hu: np.ndarray) -> np.ndarray:
    """HU from 0 to 1, with much of the range given to soft tissue, where MR has most to compare."""
    return np.interp(ct_hu, (-1000, -200, -120, 100, 300, 1200), (0, 0.2, 0.3, 0.65, 0.8, 1)).astype(
        np.float32
    )


def misalignment(mr: Axial, mr_body: np.ndarray, ct: Axial, body: Axial, uncovered: Axial) -> str | None:
    """What shows that the pair is not aligned, if anything does."""
    covered = ~uncovered.voxels[0, :, : mr.shape[1]]
    in_ct = resample(body, mr.affine, mr.shape).voxels[0] & covered & (mr_body | (mr.voxels[0] != 0))
    in_mr = mr_body & covered
    if (overlap := dice(in_mr, in_ct, if_empty=0.0)) < _LEAST_DICE:
        return f"their bodies overlap with a Dice of only {overlap:.2f}"

    # Outlines say nothing where the body fills the image, so ask too whether a shift would fit better.
    probe, levels = _Probe(mr, in_mr), lambda hu: (ct_contrast(hu) * (_BINS - 1)).round()
    shifts = [size * axis for axis in np.eye(3) for size in _SHIFTS_MM]
    best = max(shifts, key=lambda shift: probe.information(ct, levels, AIR_HU, shift))
    if _is_clearly_better(*(probe.information(ct, levels, AIR_HU, shift) for shift in (best, np.zeros(3)))):
        return f"they fit better with the CT moved by {np.abs(best).max():.0f} mm"
    return None


class _Probe:
    """Random points of an MR's body, at which other images are compared with it."""

    def __init__(self, mr: Axial, body: np.ndarray) -> None:
        chosen = np.random.default_rng(0).choice(np.flatnonzero(body), _POINTS)
        self.points = np.unravel_index(chosen, mr.shape)
        self._mr_bins = self.by_quantile(mr)(mr.voxels[0][self.points])
        self._points_mm = mr.affine[:3, :3] @ self.points + mr.affine[:3, 3:]

    def by_quantile(self, image: Axial) -> _Binning:
        """For an image on the MR's grid."""
        edges = np.quantile(image.voxels[0][self.points], np.arange(1, _BINS) / _BINS)
        return lambda values: np.searchsorted(edges, values)

    def information(self, image: Axial, bins: _Binning, fill: float, shift_mm: np.ndarray) -> float:
        to_image = np.linalg.inv(image.affine)
        at = (to_image[:3, :3] @ (self._points_mm + shift_mm[:, None]) + to_image[:3, 3:]).round().astype(int)
        inside = ((at >= 0) & (at < np.array(image.shape)[:, None])).all(axis=0)
        values = np.full(_POINTS, fill, np.float32)
        values[inside] = image.voxels[0][tuple(at[:, inside])]
        both = torch.tensor(np.array([self._mr_bins, bins(values)]) / (_BINS - 1))
        return float(mutual_information(*both, bins=_BINS))


class ChannelFit:
    """How well other MR images on an MR's grid fit it. They should to a voxel, as a CT need not."""

    def __init__(self, mr: Axial, body: np.ndarray) -> None:
        self._probe = _Probe(mr, body)
        steps = (count * mr.affine[:3, axis] for axis in range(3) for count in _CHANNEL_SHIFTS_VOXELS)
        self._shifts_mm = [
            sign * step
            for step in steps
            if np.linalg.norm(step) >= _LEAST_CHANNEL_SHIFT_MM
            for sign in (-1, 1)
        ]

    def information(self, channel: Axial) -> float:
        return self._probe.information(channel, self._probe.by_quantile(channel), 0, np.zeros(3))

    def misalignment(self, channel: Axial) -> str | None:
        bins = self._probe.by_quantile(channel)
        fits = [
            (self._probe.information(channel, bins, 0, shift), f"moved by {np.linalg.norm(shift):.0f} mm")
            for shift in self._shifts_mm
        ]
        for axis in (1, 2, 3):
            fits.append((self.information(Axial(np.flip(channel.voxels, axis), channel.affine)), "mirrored"))
        best, change = max(fits)
        return (
            f"it fits better {change}"
            if _is_clearly_better(best, max(self.information(channel), _CHANCE))
            else None
        )


def _is_clearly_better(information: float, than: float) -> bool:
    return information > _CLEARLY_BETTER * than + 0.02
