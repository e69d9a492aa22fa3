"""Operations on the mask of one axial slice, as uint8 of 0 and 1."""

import math
from functools import lru_cache

import cv2
import numpy as np


@lru_cache(maxsize=64)
def disc(radius_mm: float, row_mm: float, column_mm: float) -> np.ndarray:
    rows, columns = (max(1, round(radius_mm / step)) for step in (row_mm, column_mm))
    y, x = np.ogrid[-rows : rows + 1, -columns : columns + 1]
    return ((y / (rows + 0.3)) ** 2 + (x / (columns + 0.3)) ** 2 <= 1).astype(np.uint8)


def box(width_mm: float, row_mm: float, column_mm: float) -> np.ndarray:
    """At least that wide. OpenCV is several times faster with it than with a disc."""
    return np.ones([2 * math.ceil(width_mm / 2 / step) + 1 for step in (row_mm, column_mm)], np.uint8)


def closed(mask: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    """Bridge gaps narrower than the kernel, without drawing the mask out to the image's edge."""
    rows, columns = (size // 2 for size in kernel.shape)
    padded = cv2.copyMakeBorder(mask, rows, rows, columns, columns, cv2.BORDER_CONSTANT, value=0)
    return cv2.morphologyEx(padded, cv2.MORPH_CLOSE, kernel)[rows:-rows, columns:-columns]


def convex_hull(mask: np.ndarray) -> np.ndarray:
    points = cv2.findNonZero(mask)
    return mask if points is None else cv2.fillConvexPoly(mask.copy(), cv2.convexHull(points), (1,))


def filled(mask: np.ndarray, *, min_area: float = 0) -> np.ndarray:
    """Fill holes, and drop islands of fewer than ``min_area`` pixels."""
    outlines, _ = cv2.findContours(np.ascontiguousarray(mask), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    kept = [outline for outline in outlines if cv2.contourArea(outline) >= min_area]
    return cv2.drawContours(np.zeros(mask.shape, np.uint8), kept, -1, (1,), cv2.FILLED)


def filled_to_edges(mask: np.ndarray, *, min_area: float = 0) -> np.ndarray:
    """As ``filled``, and also fill pockets that one edge of the image cuts open, such as a lung."""
    result = filled(mask, min_area=min_area)
    for edge in (np.s_[0], np.s_[-1], np.s_[:, 0], np.s_[:, -1]):
        touching = np.flatnonzero(result[edge])
        if len(touching) and len(touching) <= touching[-1] - touching[0]:
            # Only within one piece: the air between two legs is no pocket.
            pieces = cv2.connectedComponents(result)[1][edge]
            for piece in np.unique(pieces[touching]):
                span = np.flatnonzero(pieces == piece)
                result[edge][span[0] : span[-1]] = 1
            result = filled(result)
    return result
