import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from nibabel.affines import apply_affine

from custom_transforms import SimplifyCTd
from custom_transforms.base import Data
from custom_transforms.ct_body import TISSUE_ABOVE_HU, outline_of
from custom_transforms.geometry.axial import AIR_HU, Axial, last_row
from custom_transforms.geometry.overlap import dice
from custom_transforms.geometry.resampling import Mode, resample
from synthetic_ct.data.coverage import behind_mr
from synthetic_ct.data.survey import head_cut
from synthetic_ct.errors import InputError
from synthetic_ct.evaluation import metrics
from synthetic_ct.evaluation.challenge import challenge_scores
from synthetic_ct.evaluation.dose.density import DensityTable
from synthetic_ct.inference.water import as_water
from synthetic_ct.model.record import BY_FORM, form_of

_LEAST_REAL_CUT_MM = 3.0  # a scalp that just meets the edge of the scan is as good as whole
_LEAST_SHARE_TRIED = 0.2  # of the body behind a cut; interpolation alone puts a little there
#: Water is given the true outline and has no texture, so these say nothing of it.
_NOT_OF_WATER = (
    "invented",
    "truncated_dice",
    "truncated_msd",
    "truncated_rough",
    "flicker",
    "ct_",
    "outside",
)


class Challenge(NamedTuple):
    """What SynthRAD scores, on the grid of the CT as it was given, with its couch."""

    ct: np.ndarray
    sct: np.ndarray
    mask: np.ndarray
    body: np.ndarray

    @classmethod
    def of(cls, pair: Data, sct: Axial, mode: Mode) -> "Challenge":
        ct = Axial.of(pair["raw_ct"])
        hu = resample(sct, ct.affine, ct.shape, fill=AIR_HU, mode=mode)
        body = resample(Axial.of(pair["outline"]), ct.affine, ct.shape)
        return cls(*(image.voxels[0] for image in (ct, hu, Axial.of(pair["mask"]), body)))


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """One patient's images on one grid, as (slice, row, column)."""

    case: str
    affine: np.ndarray
    mr: np.ndarray
    sct: np.ndarray
    ct: np.ndarray
    outline: np.ndarray
    covered: np.ndarray  # by both scans, and so scored
    outside_mr: np.ndarray  # the body behind the MR that the model is not meant to restore
    has_ct: bool = True  # without one, only outlines are scored
    cut: str = "none"  # or simulated, or scanner
    truncation_mm: float = 0.0
    truncated_region: np.ndarray | None = None
    levels: SimplifyCTd | None = None  # of a six-level sCT
    expected_mae_hu: float = math.nan  # by the model itself
    verdict: str | None = None  # of the checks, if they were made
    reasons: Sequence[str] = ()
    challenge: Challenge | None = None

    @classmethod
    def of(
        cls, pair: Data, sct: Axial, *, levels: SimplifyCTd | None = None, restores: bool | None = None
    ) -> "Comparison":
        """Compare on the MR's grid, extended backwards to hold both what is true and what was restored.

        The head behind the MR counts if the model ``restores`` it. One that does not say shows it by trying.
        """
        mr, outline = Axial.of(pair["mr"]), Axial.of(pair["outline"])
        shape = (mr.shape[0], max(_rows_to_hold(image, mr) for image in (mr, outline, sct)), mr.shape[2])

        def on_grid(key: str, fill: float = 0, rows_reach: float = 0.5) -> np.ndarray:
            return resample(
                Axial.of(pair[key]), mr.affine, shape, fill=fill, reach=(0.5, rows_reach, 0.5), mode="linear"
            ).voxels[0]

        mode: Mode = "nearest" if levels else "linear"
        hu = resample(sct, mr.affine, shape, fill=AIR_HU, mode=mode).voxels[0]
        covered, body = ~on_grid("uncovered"), on_grid("outline")
        outside_mr = body & covered & behind_mr(pair, shape[1])
        if restores is None:
            restores = outside_mr.any() and (hu[outside_mr] > TISSUE_ABOVE_HU).mean() > _LEAST_SHARE_TRIED
        cut, depth_mm, region = "none", 0.0, None
        if "truncated_region" in pair:
            cut, depth_mm, restores = "simulated", pair["truncation_mm"], True
            region = on_grid("truncated_region", rows_reach=np.inf)
            outside_mr &= ~region
        elif restores and (real_mm := scanner_cut_mm(pair)):
            cut, depth_mm, region = "scanner", real_mm, head_cut(pair).region(shape[1])
        if restores:
            outside_mr[mr.slice_levels_mm >= pair["neck_mm"]] = False
        in_sct = resample(Axial(np.ones((1, *sct.shape), bool), sct.affine), mr.affine, shape).voxels[0]
        if np.count_nonzero((seen := body & ~outside_mr) & in_sct) <= np.count_nonzero(seen) / 2:
            raise InputError("most of its body lies outside its sCT, so they are not in one frame")
        return cls(
            case=pair["name"],
            affine=mr.affine,
            mr=on_grid("mr"),
            sct=hu,
            ct=on_grid("ct", AIR_HU),
            outline=body,
            covered=covered & ~outside_mr,
            outside_mr=outside_mr,
            has_ct=pair.get("kind") != "mr",
            cut=cut,
            truncation_mm=depth_mm,
            truncated_region=region,
            levels=levels,
            challenge=Challenge.of(pair, sct, mode) if "mask" in pair else None,
        )

    @cached_property
    def reference(self) -> np.ndarray:
        """What the sCT should be: the CT, simplified for a six-level sCT."""
        return self.levels.simplified_hu(torch.from_numpy(self.ct.copy())).numpy() if self.levels else self.ct

    @cached_property
    def scored(self) -> np.ndarray:
        return self.outline & self.covered & self.has_ct

    def main_scores(self) -> dict[str, float]:
        """The few that training watches."""
        truth, found = self.reference[self.scored], self.sct[self.scored]
        scores = {
            "mae_hu": metrics.mean_absolute_error_hu(truth, found),
            "me_hu": metrics.mean_error_hu(truth, found),
            "bone_dice": dice(self._is_bone(truth), self._is_bone(found)),
        }
        if self.truncated_region is not None:
            region = self.truncated_region & self.covered
            in_body, restored = self.outline & region, self._sct_outline
            scores |= {
                "truncated_mae_hu": metrics.mean_absolute_error_hu(
                    self.reference[region & self.scored], self.sct[region & self.scored]
                ),
                "truncated_dice": dice(in_body, restored & region),
                "truncated_msd_mm": metrics.mean_surface_distance_mm(
                    self.outline, restored, region, self.affine
                ),
            }
        return scores

    def record(self) -> dict[str, float]:
        """What a model's validation keeps besides, to judge it and its error map by."""
        scores = {"water_mae_hu": metrics.mean_absolute_error_hu(self.reference[self.scored], np.zeros(1))}
        if not math.isnan(self.expected_mae_hu):
            scores[form_of(Axial(self.sct[None], self.affine)) + BY_FORM] = self.expected_mae_hu
            scores["expected_mae_hu"] = self.expected_mae_hu if self.has_ct else math.nan
        return scores

    def scores(self) -> dict[str, float]:
        truth, found = self.reference[self.scored], self.sct[self.scored]
        is_air, is_bone = truth < TISSUE_ABOVE_HU, self._is_bone(truth)
        scores = self.main_scores() | {
            "psnr_db": metrics.psnr_db(truth, found),
            "ssim": metrics.ssim(self.reference, self.sct, self.scored),
            "invented_ml": self._ml(self._sct_outline & ~self.outline & self.covered),
        }
        scores["depth_me_mm"], scores["depth_mae_mm"] = self._depth_errors_mm()
        if len(self.sct) > 2:
            scores["flicker_hu"] = metrics.roughness(self.sct, self.outline & self.covered)
            if self.has_ct:
                scores["ct_flicker_hu"] = metrics.roughness(self.reference, self.scored)
            if self.truncated_region is not None:
                is_restored = (self._sct_outline & self.truncated_region).any(axis=1)
                back_mm = last_row(self._sct_outline) * np.linalg.norm(self.affine[:3, 1])
                scores["truncated_roughness_mm"] = metrics.roughness(back_mm, is_restored)
        if self.outside_mr.any():
            scores["outside_mr_ml"] = self._ml(self.outside_mr)
            scores["outside_mr_mae_hu"] = metrics.mean_absolute_error_hu(
                self.reference[self.outside_mr], self.sct[self.outside_mr]
            )
        for tissue, chosen in {"air": is_air, "soft_tissue": ~is_air & ~is_bone, "bone": is_bone}.items():
            scores[f"{tissue}_mae_hu"] = metrics.mean_absolute_error_hu(truth[chosen], found[chosen])
            scores[f"{tissue}_me_hu"] = metrics.mean_error_hu(truth[chosen], found[chosen])
        if self.levels:
            scores["real_mae_hu"] = metrics.mean_absolute_error_hu(self.ct[self.scored], found)
            scores["real_me_hu"] = metrics.mean_error_hu(self.ct[self.scored], found)
        if self.challenge:
            scores |= challenge_scores(*self.challenge[:3])
        return scores

    def water_scores(self) -> dict[str, float]:
        """What no model at all would score: the reference outline, filled with water."""
        if not self.has_ct:
            return {}
        challenge = self.challenge and self.challenge._replace(sct=as_water(self.challenge.body))
        scores = replace(self, sct=as_water(self.outline), challenge=challenge).scores()
        return {
            f"water_{name}": score for name, score in scores.items() if not name.startswith(_NOT_OF_WATER)
        }

    def _depth_errors_mm(self) -> tuple[float, float]:
        """Each image counts within its own outline, as in a planning system."""
        density = DensityTable()
        shortfall = np.stack(
            [
                density(ct) * in_ct - density(sct) * in_sct
                for ct, in_ct, sct, in_sct in zip(
                    self.ct, self.outline, self.sct, self._sct_outline, strict=True
                )
            ]
        )
        spacing_mm = np.linalg.norm(self.affine[:3, :3], axis=0)
        return metrics.depth_errors_mm(shortfall * self.covered, self.scored, spacing_mm)

    @cached_property
    def _sct_outline(self) -> np.ndarray:
        return outline_of(self.sct)

    def _ml(self, mask: np.ndarray) -> float:
        return float(np.count_nonzero(mask) * abs(np.linalg.det(self.affine)) / 1000)

    def _is_bone(self, hu: np.ndarray) -> np.ndarray:
        # The lighter bone of six levels is exactly 200 HU.
        return hu >= metrics.BONE_ABOVE_HU if self.levels else hu > metrics.BONE_ABOVE_HU


def scanner_cut_mm(pair: Data) -> float:
    """How deep the scanner cut into the true outline, or 0."""
    mr, cut = Axial.of(pair["mr"]), head_cut(pair)
    if not cut.slices.any():
        return 0.0
    outline = Axial.of(pair["outline"])
    shape = (mr.shape[0], _rows_to_hold(outline, mr), mr.shape[2])
    back = last_row(resample(outline, mr.affine, shape).voxels[0])
    depth_mm = float(
        (back - cut.last_rows)[cut.slices[:, None] & (back >= 0)].max(initial=0) * mr.spacing_mm[1]
    )
    return round(depth_mm, 1) if depth_mm > _LEAST_REAL_CUT_MM else 0.0


def _rows_to_hold(image: Axial, grid: Axial) -> int:
    return max(1, round(apply_affine(np.linalg.inv(grid.affine), image.corners_mm)[:, 1].max()) + 1)
