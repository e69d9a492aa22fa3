"""``qa.png``. It is drawn with OpenCV, because a figure would take as long as the synthesis."""

import textwrap
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from custom_transforms.geometry.axial import Axial
from synthetic_ct.checks.verdict import Outcome

HU_WINDOW = (-500, 1200)

_PANEL = 360
_LINE = 22
_COLOURS = {"pass": (90, 200, 90), "review": (0, 180, 255), "fail": (80, 80, 255)}  # blue, green, red


def three_planes(mask: np.ndarray, affine: np.ndarray) -> list[tuple[Any, float]]:
    """The index and aspect of the axial, coronal and sagittal plane with the most of ``mask`` in it."""
    in_rows = np.count_nonzero(mask, axis=2)
    index, row, column = (
        int(counts.argmax()) for counts in (in_rows.sum(1), in_rows.sum(0), mask.sum((0, 1)))
    )
    slice_mm, row_mm, column_mm = np.linalg.norm(affine[:3, :3], axis=0)
    planes = [(np.s_[index, :], row_mm / column_mm), (np.s_[::-1, row], slice_mm / column_mm)]
    return [*planes, (np.s_[::-1, :, column], slice_mm / row_mm)] if len(mask) > 1 else planes[:1]


def write_picture(path: Path, mr: Axial, sct: Axial, inferred: Axial | None, outcome: Outcome) -> None:
    """The MR above the sCT in three planes, with what was inferred outlined, and the verdict."""
    hu, step = sct.voxels[0], max(1, sct.shape[0] // 24)
    shown = np.zeros(hu.shape, bool)
    shown[::step] = hu[::step] > HU_WINDOW[0]
    planes = three_planes(shown, sct.affine)
    if inferred:
        planes[::2] = three_planes(inferred.voxels[0], sct.affine)[::2]
    signal = np.pad(mr.voxels[0], ((0, 0), (0, sct.shape[1] - mr.shape[1]), (0, 0)))
    windows = [(signal, (0, np.percentile(signal[planes[0][0]], 99.5) + 1e-9)), (hu, HU_WINDOW)]

    lines = [f"{outcome.verdict.upper()}  (synthetic CT, research only; inferred anatomy is outlined)"]
    lines += [
        line for reason in outcome.reasons for line in textwrap.wrap(f"- {reason}".replace("²", "2"), 125)
    ]
    page = np.zeros((2 * _PANEL + _LINE * (len(lines) + 1), 3 * _PANEL, 3), np.uint8)
    for across, (plane, aspect) in enumerate(planes):
        rows, columns = hu[plane].shape
        scale = _PANEL / max(rows * aspect, columns)
        size = (max(1, int(columns * scale)), max(1, int(rows * aspect * scale)))
        for down, (volume, window) in enumerate(windows):
            grey = cv2.resize(np.interp(volume[plane], window, (0, 255)).astype(np.uint8), size)
            panel = cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)
            if inferred:
                mask = cv2.resize(inferred.voxels[0][plane].astype(np.uint8), size)
                cv2.drawContours(
                    panel,
                    cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0],
                    -1,
                    _COLOURS["review"],
                )
            page[down * _PANEL :, across * _PANEL :][: size[1], : size[0]] = panel
    for number, line in enumerate(lines, 1):
        colour = _COLOURS[outcome.verdict] if number == 1 else (230, 230, 230)
        cv2.putText(
            page,
            line,
            (8, 2 * _PANEL + _LINE * number),
            cv2.FONT_HERSHEY_SIMPLEX,
            0.5,
            colour,
            1,
            cv2.LINE_AA,
        )
    path.write_bytes(cv2.imencode(".png", page)[1].tobytes())
