import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import cv2
import numpy as np

from custom_transforms.base import require_number
from synthetic_ct.errors import InputError

# Corners on a lattice keep a network's strides in step from slice to slice, so its output does not flicker.
_LATTICE = 16


@dataclass(kw_only=True)
class Patches:
    """Where a network looks in a slice: patches of ``size`` (rows, columns), centred on the body.

    The body that the MR shows counts with ``room_behind_mm`` added at its back, and up to ``margin_mm`` of
    the image all round. Where that does not fit in one patch, patches overlap by at least half. With
    ``grow``, inference uses one larger patch instead, which is several times faster, and right for a network
    with no instance norm.

    For each distance in ``neighbours_mm``, the network gets one more channel: how the MR differs there,
    that far above the slice or, if it is negative, below it. With ``mirror``, inference in one plane alone
    averages each patch with its mirror image, which suits a network that was trained on both.
    """

    size: Sequence[int]
    room_behind_mm: float = 0.0
    margin_mm: float = 0.0
    grow: bool = False
    neighbours_mm: Sequence[float] = ()
    mirror: bool = False

    def __post_init__(self) -> None:
        if np.shape(self.size) != (2,) or any(not isinstance(n, int) or n < 1 or n % 16 for n in self.size):
            raise InputError(f"patch_size must be [rows, columns] in multiples of 16, not {self.size!r}")
        if np.ndim(self.neighbours_mm) != 1:
            raise InputError(f"neighbours_mm must be a list such as [-3, 3], not {self.neighbours_mm!r}")
        require_number("margin_mm", self.margin_mm, low=0, high=200)
        for distance_mm in self.neighbours_mm:
            require_number("each of neighbours_mm", distance_mm, low=-50, high=50)

    def mr_slices(self, slices: int, slice_mm: float) -> np.ndarray:
        """For each (channel, slice), the slice of the MR that it shows. The end slices repeat."""
        distances_mm = np.array([0, *self.neighbours_mm])
        # Rounding twice keeps a header's last digits from deciding ties, such as 3 mm in slices of 2 mm.
        steps = np.sign(distances_mm) * np.maximum(1, (np.abs(distances_mm) / slice_mm).round(2).round())
        return (steps.astype(int)[:, None] + np.arange(slices)).clip(0, slices - 1)

    def at_inference(self, body: np.ndarray, row_mm: float) -> "Patches":
        if not self.grow:
            return self
        common = math.gcd(*self.size)
        stride = common & -common  # the largest power of two that the network is known to accept
        lengths = self._extent(body, row_mm)[1::2]
        size = [
            max(least, -(-length // stride) * stride)
            for least, length in zip(self.size, lengths, strict=True)
        ]
        return replace(self, size=size)

    def corners(self, body: np.ndarray, row_mm: float) -> list[tuple[int, ...]]:
        """The first row and column of each patch. They may lie outside the slice."""
        row, height, column, width = self._extent(body, row_mm)
        if not width:
            return []
        return list(product(_starts(row, height, self.size[0]), _starts(column, width, self.size[1])))

    def drawn(
        self, body: np.ndarray, row_mm: float, rng: np.random.Generator, *, wanted: np.ndarray, focus: float
    ) -> tuple[int, ...]:
        """One of the ``corners``, by the sum of what is ``wanted`` in its patch to the power ``focus``."""
        corners = self.corners(body, row_mm) or [(0, 0)]  # a cut can take the whole of a small slice
        amounts = [wanted[self.overlap(each, body.shape)[0]].sum(dtype=float) for each in corners]
        weights = np.add(amounts, 1) ** focus
        return corners[rng.choice(len(corners), p=weights / weights.sum())]

    def overlap(self, corner: Sequence[int], shape: Sequence[int]) -> tuple[tuple, tuple]:
        """The indices of what a patch and its slice share: in the slice, and in the patch."""
        spans = [
            (start, max(start, 0), min(start + size, limit))
            for start, size, limit in zip(corner, self.size, shape[-2:], strict=True)
        ]
        return (
            (..., *(slice(low, high) for _, low, high in spans)),
            (..., *(slice(low - start, high - start) for start, low, high in spans)),
        )

    def extract(self, plane: np.ndarray, corner: Sequence[int], fill: float = 0) -> np.ndarray:
        """Copy a patch out of (channel, row, column), with ``fill`` where it overhangs."""
        patch = np.full((len(plane), *self.size), fill, np.float32)
        in_slice, in_patch = self.overlap(corner, plane.shape)
        patch[in_patch] = plane[in_slice]
        return patch

    def _extent(self, body: np.ndarray, row_mm: float) -> tuple[int, int, int, int]:
        column, row, width, height = cv2.boundingRect(np.ascontiguousarray(body).view(np.uint8))
        margin = round(self.margin_mm / row_mm) if width else 0
        top, left = max(0, row - margin), max(0, column - margin)
        bottom = max(
            row + height + round(self.room_behind_mm / row_mm), min(len(body), row + height + margin)
        )
        return top, bottom - top, left, min(body.shape[1], column + width + margin) - left


def _starts(first: int, length: int, size: int) -> list[int]:
    if length <= size:
        centred = first + (length - size) // 2
        snapped = round(centred / _LATTICE) * _LATTICE
        return [snapped if first + length - size <= snapped <= first else centred]
    steps = -(-2 * (length - size) // size)
    return [first + (length - size) * step // steps for step in range(steps + 1)]
