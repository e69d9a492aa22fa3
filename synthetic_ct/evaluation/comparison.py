from dataclasses import dataclass
from itertools import product

import numpy as np
import torch

from custom_transforms import SimplifyCTd
from custom_transforms.axial import AIR_HU, Axial
from custom_transforms.ct_body import outline_of
from custom_transforms.resampling import resample
from synthetic_ct.evaluation import metrics


@dataclass(frozen=True)
class Comparison:
    """One patient's images on one grid, as (slice, row, column)."""

    mr: np.ndarray
    sct: np.ndarray
    ct: np.ndarray
    outline: np.ndarray
    truncated_region: np.ndarray | None
    affine: np.ndarray
    levels: SimplifyCTd | None = None  # of a six-level sCT

    @classmethod
    def of(cls, *, mr: Axial, sct: Axial, ct: Axial, outline: Axial, region: Axial | None) -> "Comparison":
        """Compare on the sCT's grid, so that tissue it invented beyond the outline's grid counts against it.

        That grid is extended backwards to hold the whole outline, so that what it left out counts too.
        """
        slices, rows, columns = sct.shape
        corners = np.array(list(product(*[(0, size - 1) for size in outline.shape], [1])))
        last_row = np.linalg.solve(sct.affine, outline.affine @ corners.T)[1].max()
        shape = (slices, max(rows, round(last_row) + 1), columns)

        def on_grid(image: Axial, fill: float = 0, rows_reach: float = 0.5) -> np.ndarray:
            return resample(image, sct.affine, shape, fill=fill, reach=(0.5, rows_reach, 0.5)).voxels[0]

        behind_cut = on_grid(region, rows_reach=np.inf) if region else None
        return cls(
            on_grid(mr), on_grid(sct, AIR_HU), on_grid(ct, AIR_HU), on_grid(outline), behind_cut, sct.affine
        )

    def scores(self) -> dict[str, float]:
        """A six-level sCT is scored against the simplified CT, and under ``real_`` against the real one."""
        ct, bone_above_hu = self.ct, metrics.BONE_ABOVE_HU
        if self.levels:
            ct = self.levels.simplified_hu(torch.from_numpy(self.ct.copy())).numpy()
            bone_above_hu -= 1  # its lighter bone is exactly 200 HU
        scores = {
            "mae_hu": metrics.mean_absolute_error_hu(ct, self.sct, self.outline),
            "me_hu": metrics.mean_error_hu(ct, self.sct, self.outline),
            "bone_dice": metrics.dice(
                ct[self.outline] > bone_above_hu, self.sct[self.outline] > bone_above_hu
            ),
        }
        if self.levels:
            scores["real_mae_hu"] = metrics.mean_absolute_error_hu(self.ct, self.sct, self.outline)
            scores["real_me_hu"] = metrics.mean_error_hu(self.ct, self.sct, self.outline)
        if (region := self.truncated_region) is not None:
            found = outline_of(self.sct)
            scores |= {
                "truncated_mae_hu": metrics.mean_absolute_error_hu(self.ct, self.sct, self.outline & region),
                "truncated_dice": metrics.dice(self.outline & region, found & region),
                "truncated_msd_mm": metrics.mean_surface_distance_mm(
                    self.outline, found, region, self.affine
                ),
            }
        return scores
