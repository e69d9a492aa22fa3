"""Tell whether, and where, the back of an MR is cut off.

A cut is a straight edge of the scanned region that the body runs into. A complete head also meets such
an edge where its background was zeroed or tightly cropped, but it meets it at a tangent. So the body's
width on the edge is compared with its width a little in front, which tells how much is missing.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from custom_transforms.geometry.axial import Axial, last_row

_TILTS_DEG = np.array(sorted(np.arange(-35, 35.1, 0.5), key=abs))
_IN_FRONT_MM = 5.0
_MIN_MISSING_MM = 2.0  # beyond the one row that the grid alone can shave off
_MIN_FACE_MM = 35.0
_MIN_TOUCH_MM = 15.0
_MIN_HEIGHT_MM = 15.0


@dataclass(frozen=True)
class Cut:
    last_rows: np.ndarray  # for each (slice, column), the row at which the scan ends; NaN if it is not cut

    @property
    def slices(self) -> np.ndarray:
        """Whether each slice is cut."""
        return ~np.isnan(self.last_rows[:, 0])

    def region(self, rows: int) -> np.ndarray:
        """All that lies behind the cut, on the MR's grid with that many rows."""
        return np.arange(rows)[:, None] > self.last_rows[:, None]


def find_cut(mr: Axial, body: np.ndarray) -> Cut:
    """Find the cut in an MR whose background has not been masked, given its body (slice, row, column)."""
    slice_mm, row_mm, column_mm = mr.spacing_mm
    scan_ends, body_ends = last_row(mr.voxels[0] != 0), last_row(body)
    touching = (body_ends >= 0) & (body_ends >= scan_ends - 1)
    columns = np.arange(mr.shape[2])
    lines = np.outer(np.tan(np.radians(_TILTS_DEG)) * column_mm / row_mm, columns).astype(np.float32)

    last_rows = np.zeros(scan_ends.shape)
    face_mm, missing_mm = np.zeros((2, mr.shape[0]))
    for index in np.flatnonzero(touching.sum(axis=1) * column_mm >= _MIN_TOUCH_MM):
        scanned = scan_ends[index] >= 0
        heights = scan_ends[index, scanned] - lines[:, scanned]
        edge = heights.max(axis=1)
        # A tilted edge is a staircase, whose steps lie up to a row in front of the line.
        on_edge = heights > edge[:, None] - np.where(_TILTS_DEG == 0, 0.5, 1.1)[:, None]
        on_face = on_edge & touching[index, scanned]
        # The staircase's allowance also helps a slight tilt to fit a straight cut, so straight gets a lead.
        best = (on_face.sum(axis=1) * np.where(_TILTS_DEG == 0, 1.15, 1)).argmax()
        last_rows[index] = edge[best] + lines[best]
        # From scalp to scalp, since the skull between them may be too dark to count as body.
        face_mm[index] = on_edge[best, _span(on_face[best])].sum() * column_mm
        near = (body_ends[index] >= 0) & (body_ends[index] > last_rows[index] - _IN_FRONT_MM / row_mm)
        # Near the back of a round head, the square of its width grows in step with the depth.
        growth = max((len(near[_span(near)]) * column_mm) ** 2 - face_mm[index] ** 2, 1)
        missing_mm[index] = _IN_FRONT_MM * face_mm[index] ** 2 / growth

    # One flat slice may be anatomy. A cut is plain in a run of them, and tapers off above and below.
    plain = (face_mm >= _MIN_FACE_MM) & (missing_mm >= _MIN_MISSING_MM + row_mm)
    run = min(int(np.ceil(_MIN_HEIGHT_MM / slice_mm)), max(1, int(body.any(axis=(1, 2)).sum()) // 2))
    plain = ndimage.binary_opening(plain, np.ones(run))
    last_rows[~ndimage.binary_propagation(plain, mask=face_mm >= _MIN_TOUCH_MM)] = np.nan
    return Cut(last_rows)


def _span(mask: np.ndarray) -> slice:
    indices = np.flatnonzero(mask)
    return slice(indices[0], indices[-1] + 1) if len(indices) else slice(0, 0)
