"""A quick test of whether a pair is plainly not aligned."""

import numpy as np
import torch

from custom_transforms.axial import AIR_HU, Axial
from custom_transforms.overlap import dice
from custom_transforms.resampling import resample
from synthetic_ct.data.registration.information import mutual_information

_LEAST_DICE = 0.85
_SHIFTS_MM = (-24, -12, 12, 24)
_CLEARLY_BETTER = 1.2
_POINTS = 5000
_BINS = 12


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
    everywhere = np.flatnonzero(in_mr)
    points = np.array(np.unravel_index(np.random.default_rng(0).choice(everywhere, _POINTS), mr.shape))
    signal = mr.voxels[0][tuple(points)]
    mr_bins = np.searchsorted(np.quantile(signal, np.arange(1, _BINS) / _BINS), signal)
    points_mm = mr.affine[:3, :3] @ points + mr.affine[:3, 3:]
    to_ct = np.linalg.inv(ct.affine)

    def information(shift_mm: np.ndarray) -> float:
        at = (to_ct[:3, :3] @ (points_mm + shift_mm[:, None]) + to_ct[:3, 3:]).round().astype(int)
        inside = ((at >= 0) & (at < np.array(ct.shape)[:, None])).all(axis=0)
        hu = np.full(_POINTS, AIR_HU, np.float32)
        hu[inside] = ct.voxels[0][tuple(at[:, inside])]
        ct_bins = (ct_contrast(hu) * (_BINS - 1)).round()
        return float(
            mutual_information(*torch.tensor(np.array([mr_bins, ct_bins]) / (_BINS - 1)), bins=_BINS)
        )

    shifts = [size * axis for axis in np.eye(3) for size in _SHIFTS_MM]
    best = max(shifts, key=information)
    if information(best) > _CLEARLY_BETTER * information(np.zeros(3)) + 0.02:
        return f"they fit better with the CT moved by {np.abs(best).max():.0f} mm"
    return None
