"""What scanners and exports do to an MR, written apart from the transforms that training uses.

Each event takes a ``Scan`` and gives new voxels, as (slice, row, column). Those in ``UNSEEN`` have no
counterpart in training.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import ndimage


@dataclass
class Scan:
    mr: np.ndarray
    body: np.ndarray
    spacing_mm: np.ndarray
    rng: np.random.Generator

    def __post_init__(self) -> None:
        self.tissue = float(np.median(self.mr[self.body]))
        self.mm = [
            axis * step
            for axis, step in zip(np.indices(self.mr.shape, sparse=True), self.spacing_mm, strict=True)
        ]
        self.points_mm = np.argwhere(self.body) * self.spacing_mm
        self.middle_mm = self.points_mm.mean(axis=0)

    def noise(self, share: float) -> np.ndarray:
        return self.rng.rayleigh(share * self.tissue, self.mr.shape)

    def depth_mm(self, axis: int, sign: int) -> np.ndarray:
        """How far each voxel is from the body's extreme on one side."""
        return (sign * self.points_mm[:, axis]).max() + self.spacing_mm[axis] / 2 - sign * self.mm[axis]

    def distance_mm(self, point_mm: np.ndarray) -> np.ndarray:
        return np.sqrt(sum((axis - at) ** 2 for axis, at in zip(self.mm, point_mm, strict=True)))

    def on_skin_mm(self) -> np.ndarray:
        """A point of the skin, in the middle slice."""
        middle = len(self.body) // 2
        skin = self.body[middle] & ~ndimage.binary_erosion(self.body[middle])
        return np.array([middle, *self.rng.choice(np.argwhere(skin))]) * self.spacing_mm


def cut(scan: Scan, depth_mm: float, form: str, axis: int = 1, sign: int = 1) -> np.ndarray:
    inside_mm = scan.depth_mm(axis, sign) - depth_mm
    if form == "fade":
        return scan.mr / (1 + np.exp(-inside_mm.clip(-30, 30) / 2))
    mr = np.where(inside_mm > 0, scan.mr, scan.noise(0.05) if form == "noise" else 0)
    return (
        np.stack([ndimage.shift(plane, 0.3, order=3, mode="nearest") for plane in mr])
        if form == "spline"
        else mr
    )


def oblique_cut(scan: Scan) -> np.ndarray:
    reach_mm = (scan.mm[1] + scan.mm[2]) / np.sqrt(2)
    edge_mm = scan.points_mm[:, 1:].sum(axis=1).max() / np.sqrt(2) - 25
    return np.where(reach_mm < edge_mm, scan.mr, scan.noise(0.05))


def round_field(scan: Scan, depth_mm: float) -> np.ndarray:
    radius_mm = 125
    row_mm = scan.points_mm[:, 1].max() - depth_mm - radius_mm
    return scan.mr * (np.hypot(scan.mm[1] - row_mm, scan.mm[2] - scan.middle_mm[2]) < radius_mm)


def band(scan: Scan, axis: int, sign: int) -> np.ndarray:
    is_dark = (scan.depth_mm(axis, sign) > -5) & (scan.depth_mm(axis, sign) < 30)
    return np.where(is_dark, 0.05 * scan.mr + scan.noise(0.03), scan.mr)


def void(scan: Scan, width_mm: float, share_in: float) -> np.ndarray:
    """With the bright rim that displaced signal makes."""
    on_skin_mm = scan.on_skin_mm()
    beyond_mm = scan.distance_mm(on_skin_mm + share_in * (scan.middle_mm - on_skin_mm)) - width_mm / 2
    gain = (beyond_mm / 3).clip(0, 1) * (1 + 0.5 * np.exp(-(((beyond_mm - 4) / 3) ** 2)))
    return np.where(beyond_mm < 0, scan.noise(0.02), scan.mr * gain)


def ghosts(scan: Scan, strength: float) -> np.ndarray:
    columns = scan.mr.shape[2]
    return scan.mr + strength * sum(
        np.roll(scan.mr, shift, axis=2) for shift in (columns // 3, -columns // 3)
    )


def motion(scan: Scan, shift_mm: float) -> np.ndarray:
    rows = scan.mr.shape[1]
    sway = shift_mm / scan.spacing_mm[1] * np.sin(np.arange(rows) * 2 * np.pi / 9)
    phase = np.exp(2j * np.pi * np.fft.fftfreq(rows) * sway)[:, None]
    return np.abs(np.fft.ifft(np.fft.fft(scan.mr, axis=1) * phase, axis=1))


def wrap(scan: Scan, depth_mm: float) -> np.ndarray:
    beyond = np.broadcast_to(scan.depth_mm(1, -1) < depth_mm, scan.mr.shape)
    span = round((np.ptp(scan.points_mm[:, 1]) - depth_mm) / scan.spacing_mm[1])
    return scan.mr * ~beyond + ndimage.shift(scan.mr * beyond, (0, span, 0), order=0)


def bias(scan: Scan, gain: float) -> np.ndarray:
    return scan.mr * (1 + (gain - 1) * np.exp(-scan.distance_mm(scan.on_skin_mm()) / 50))


def noisy(scan: Scan, share: float) -> np.ndarray:
    real, imaginary = scan.rng.normal(0, share * scan.tissue, (2, *scan.mr.shape))
    return np.hypot(scan.mr + real, imaginary)


def coil(scan: Scan) -> np.ndarray:
    gap_mm = ndimage.distance_transform_edt(~scan.body, scan.spacing_mm)
    return np.where(
        (gap_mm > 5) & (gap_mm < 15) & (scan.distance_mm(scan.on_skin_mm()) < 70), 3 * scan.tissue, scan.mr
    )


def thick_slices(scan: Scan, thickness_mm: float) -> np.ndarray:
    return ndimage.uniform_filter1d(scan.mr, round(thickness_mm / scan.spacing_mm[2]), axis=2)


def bright_voxels(scan: Scan) -> np.ndarray:
    mr = scan.mr.copy()
    mr.flat[scan.rng.choice(np.flatnonzero(scan.body), 5)] = 100 * mr.max()
    return mr


def stripped(scan: Scan) -> np.ndarray:
    """Without its outer 14 mm, as a tool that strips the skull leaves it."""
    depths_mm = [ndimage.distance_transform_edt(plane, scan.spacing_mm[1:]) for plane in scan.body]
    return scan.mr * (np.stack(depths_mm) > 14)


def lost_slices(scan: Scan, noise: float) -> np.ndarray:
    mr, middle = scan.mr.copy(), len(scan.mr) // 2
    mr[middle - 2 : middle + 3] = scan.noise(noise)[middle - 2 : middle + 3]
    return mr


def spike(scan: Scan) -> np.ndarray:
    """One bad point in k-space, which lays stripes over the image."""
    return np.abs(scan.mr + 0.7 * scan.tissue * np.exp(1j * (0.5 * scan.mm[1] + 0.3 * scan.mm[2])))


def clipped(scan: Scan) -> np.ndarray:
    """Exported through a viewer's narrow window."""
    return (scan.mr - 0.5 * scan.tissue).clip(0, 0.5 * scan.tissue)


def fat_suppressed(scan: Scan) -> np.ndarray:
    """Another sequence, in which what was brightest is dark."""
    return scan.mr * np.interp(
        ndimage.gaussian_filter(scan.mr, (0, 1, 1)) / scan.tissue, (1.1, 1.5), (1, 0.15)
    )


def torn(scan: Scan) -> np.ndarray:
    """The back half is shifted sideways, as where stations are joined wrongly."""
    shifted = ndimage.shift(scan.mr, (0, 0, round(15 / scan.spacing_mm[2])), order=0)
    return np.where(scan.mm[1] > scan.middle_mm[1], shifted, scan.mr)


Event = Callable[[Scan], np.ndarray]
SEEN: dict[str, Event] = {
    **{
        f"20 mm cut, {form}": partial(cut, depth_mm=20, form=form)
        for form in ("zeros", "noise", "fade", "spline")
    },
    **{f"40 mm cut, {form}": partial(cut, depth_mm=40, form=form) for form in ("noise", "fade")},
    "25 mm cut at the side, noise": partial(cut, depth_mm=25, form="noise", axis=2),
    "25 mm cut at 45°, noise": oblique_cut,
    "30 mm cut at the front, zeros": partial(cut, depth_mm=30, form="zeros", sign=-1),
    "Round field of view, 40 mm deep": partial(round_field, depth_mm=40),
    "Band at the side": partial(band, axis=2, sign=-1),
    "Band at the front": partial(band, axis=1, sign=-1),
    "80 mm void at the skin": partial(void, width_mm=80, share_in=0.2),
    "30 mm void inside": partial(void, width_mm=30, share_in=0.6),
    "Ghosts": partial(ghosts, strength=0.15),
    "Motion": partial(motion, shift_mm=4),
    "Wrap-around of 20 mm": partial(wrap, depth_mm=20),
    "Bias field": partial(bias, gain=4),
    "Slight noise": partial(noisy, share=0.04),
    "Strong noise": partial(noisy, share=0.3),
    "Bright coil": coil,
    "Thick slices": partial(thick_slices, thickness_mm=5),
}
UNSEEN: dict[str, Event] = {
    "Five bright voxels": bright_voxels,
    "Outer 14 mm stripped": stripped,
    "Stripes": spike,
    "Narrow window": clipped,
    "Fat suppressed": fat_suppressed,
    "Halves 15 mm apart": torn,
    "Five blank slices": partial(lost_slices, noise=0),
    "Five slices of noise": partial(lost_slices, noise=0.8),
}
