from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from synthetic_ct.evaluation.comparison import Comparison

HU_WINDOW = (-500, 1200)


def side_by_side(comparison: Comparison) -> np.ndarray:
    """The MR, sCT and CT of one slice as a grey picture from 0 to 1."""
    index = _centre(comparison)[0]
    mr = np.interp(comparison.mr[index], _mr_window(comparison), (0, 1))
    return np.hstack(
        [mr, *(np.interp(ct[index], HU_WINDOW, (0, 1)) for ct in (comparison.sct, comparison.ct))]
    )


def save_overview(comparison: Comparison, path: Path, *, title: str) -> None:
    """The MR, sCT, CT and their difference in an axial and a sagittal plane, with the true outline."""
    index, column = _centre(comparison)
    slice_mm, row_mm, column_mm = np.linalg.norm(comparison.affine[:3, :3], axis=0)
    planes: list[tuple[Any, float]] = [
        (np.s_[index], row_mm / column_mm),
        (np.s_[::-1, :, column], slice_mm / row_mm),
    ]
    planes = planes[: len(comparison.mr)]
    panels = {
        "MR": (comparison.mr, "gray", _mr_window(comparison)),
        "Synthetic CT": (comparison.sct, "gray", HU_WINDOW),
        "CT": (comparison.ct, "gray", HU_WINDOW),
        "CT − sCT in the body (HU)": (
            (comparison.ct - comparison.sct) * comparison.outline,
            "RdBu_r",
            (-500, 500),
        ),
    }
    figure = Figure(figsize=(12, 3.1 * len(planes) + 0.4), layout="compressed")
    figure.suptitle(title, parse_math=False)
    grid = figure.subplots(len(planes), len(panels), squeeze=False)
    for row, (plane, aspect) in zip(grid, planes, strict=True):
        for axes, (name, (volume, colours, (low, high))) in zip(row, panels.items(), strict=True):
            drawn = axes.imshow(volume[plane], cmap=colours, vmin=low, vmax=high, aspect=aspect)
            axes.contour(comparison.outline[plane], [0.5], colors="limegreen", linewidths=0.6)
            axes.set(title=name if axes in grid[0] else "", xticks=[], yticks=[])
    figure.colorbar(drawn, ax=grid, shrink=0.7)
    figure.savefig(path, dpi=100)


def _centre(comparison: Comparison) -> tuple[int, int]:
    """The slice and the column with the most of the cut region in them, or else the most of the body."""
    shown, region = comparison.outline, comparison.truncated_region
    if region is not None and region.any():
        shown = shown & region
    return int(shown.sum(axis=(1, 2)).argmax()), int(shown.sum(axis=(0, 1)).argmax())


def _mr_window(comparison: Comparison) -> tuple[float, float]:
    return 0, float(np.percentile(comparison.mr[comparison.outline], 99.5))
