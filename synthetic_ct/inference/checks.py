"""Check one patient's result, where there is no CT to compare it with."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from custom_transforms.axial import Axial
from custom_transforms.axial_grid import without_zeroed_back
from custom_transforms.ct_body import outline_of
from custom_transforms.cut_detection import find_cut
from custom_transforms.mr_body import mr_body
from custom_transforms.overlap import dice
from synthetic_ct.data.profile import Profile, bone_share, contrast_distance, mr_profile, some_slices
from synthetic_ct.inference.synthesis import Synthesis
from synthetic_ct.io.dicom import Series

Verdict = Literal["pass", "review", "fail"]
_Finding = tuple[Verdict, str]

_DEEPEST_SAFE_MM = 30.0  # the paper's own warning
# However deep the cut, a model restores about as much as it was trained to, and at times a little less.
_SURE_SHARE_OF_TRAINED_DEPTH = 5 / 6
_REVIEW_DISTANCE, _FAIL_DISTANCE = 5.0, 7.0
_REVIEW_DICE, _FAIL_DICE = 0.93, 0.8
_REVIEW_FACTOR, _FAIL_FACTOR = 1.3, 2.5  # beyond the range of the training data
_LEAST_RESTORED_SHARE = 0.4
_SMALLEST_VOID_MM = 20.0
#: Views of (channel, slice, row, column) in which each side is at the back.
_SIDES = {
    "posterior": lambda voxels: voxels,
    "anterior": lambda voxels: voxels[:, :, ::-1],
    "left": lambda voxels: voxels.swapaxes(2, 3),
    "right": lambda voxels: voxels.swapaxes(2, 3)[:, :, ::-1],
}


@dataclass(frozen=True)
class Check:
    verdict: Verdict
    reasons: list[str]
    figures: dict[str, Any]


def check(mr: Axial, synthesis: Synthesis, cohort: Profile, source: Series | None = None) -> Check:
    """``cohort`` describes the model's training data, and ``source`` is the MR's series if it has one."""
    seen, restoration = some_slices(without_zeroed_back(mr)), synthesis.restoration
    sct, body = Axial.of(synthesis.sct), mr_body(seen)
    outline = outline_of(some_slices(sct).voxels[0, :, : seen.shape[1]])
    profile = mr_profile(mr)
    sides = _cut_sides(seen, body)
    if (restoration.restored_slices or restoration.unrestored_slices) and "posterior" not in sides:
        sides.insert(0, "posterior")
    figures = {
        "cut_sides": sides,
        "restored_slices": restoration.restored_slices,
        "restored_depth_mm": restoration.restored_depth_mm,
        "restored_share": restoration.restored_share,
        "unrestored_slices": restoration.unrestored_slices,
        "contrast_distance": contrast_distance(profile.pop("contrast"), cohort),
        "inverted_contrast_distance": contrast_distance(profile.pop("inverted_contrast"), cohort),
        "outline_dice": dice(outline, body, if_empty=0.0),
        "bone_share": bone_share(sct),
        **profile,
    }
    findings = [*_of_cuts(figures, cohort), *_of_mr(figures, cohort), *_of_result(figures, cohort)]
    if source and "ND" in source.frames[0].image_type:
        findings.append(("review", "the MR's header says that it has no distortion correction"))
    findings.sort(key=lambda finding: finding[0] != "fail")
    figures = {
        name: round(value, 3) if isinstance(value, float) else value for name, value in figures.items()
    }
    return Check(findings[0][0] if findings else "pass", [reason for _, reason in findings], figures)


def _cut_sides(mr: Axial, body: np.ndarray) -> list[str]:
    sides = []
    for side, view in _SIDES.items():
        affine = mr.affine[:, [0, 2, 1, 3]] if side in ("left", "right") else mr.affine  # for its spacing
        if find_cut(Axial(view(mr.voxels), affine), view(body[None])[0]).slices.any():
            sides.append(side)
    return sides


def _of_cuts(figures: dict[str, Any], cohort: Profile) -> Iterator[_Finding]:
    is_restored = figures["restored_depth_mm"] > 0 and figures["restored_share"] >= _LEAST_RESTORED_SHARE
    if left_cut := [side for side in figures["cut_sides"] if side != "posterior" or not is_restored]:
        yield "review", f"the body is cut off, and was not restored, on these sides: {', '.join(left_cut)}"
    if is_restored and figures["unrestored_slices"]:
        yield (
            "review",
            f"{figures['unrestored_slices']} slices below the head are cut off too, and were not restored",
        )
    depth_mm, trained_mm = figures["restored_depth_mm"], cohort["deepest_cut_mm"]
    if depth_mm > (limit_mm := min(_SURE_SHARE_OF_TRAINED_DEPTH * trained_mm, _DEEPEST_SAFE_MM)):
        yield (
            "review",
            f"{depth_mm:g} mm were restored; beyond {int(limit_mm)} mm the cut may be deeper than that",
        )


def _of_mr(figures: dict[str, Any], cohort: Profile) -> Iterator[_Finding]:
    distance = figures["contrast_distance"]
    if distance > _REVIEW_DISTANCE and figures["inverted_contrast_distance"] < _REVIEW_DISTANCE:
        yield "fail", "the MR's contrast is the inverse of the training data's"
    elif distance > _REVIEW_DISTANCE:
        verdict: Verdict = "fail" if distance > _FAIL_DISTANCE else "review"
        yield (
            verdict,
            f"the MR's contrast is unlike the training data's (distance {distance:.1f}; 3 is usual)",
        )
    for name, what, unit in (
        ("area_cm2", "body's cross-section", "cm²"),
        ("pixel_mm", "pixel size", "mm"),
        ("slice_mm", "slice spacing", "mm"),
    ):
        (low, high), value = cohort[name], figures[name]
        if (factor := max(low / value, value / high)) > _REVIEW_FACTOR:
            verdict = "fail" if name == "area_cm2" and factor > _FAIL_FACTOR else "review"
            yield verdict, f"the {what} is {value:.3g} {unit}, and was {low:.3g} to {high:.3g} in training"
    for name in ("void_mm", "lower_void_mm"):  # lungs in training would hide metal from the first
        if figures[name] > max(_SMALLEST_VOID_MM, 1.1 * cohort[name][1]):
            yield "review", f"the MR has a signal void {figures[name]:.0f} mm across, as metal leaves"
            break


def _of_result(figures: dict[str, Any], cohort: Profile) -> Iterator[_Finding]:
    if (overlap := figures["outline_dice"]) < _REVIEW_DICE:
        yield (
            "fail" if overlap < _FAIL_DICE else "review",
            f"its outline disagrees with the MR's (Dice {overlap:.2f})",
        )
    (low, high), share = cohort["bone_share"], figures["bone_share"]
    if not low / 3 < share <= 2 * high:
        verdict: Verdict = "fail" if share == 0 < low or share > 4 * high else "review"
        yield verdict, f"{share:.1%} of it is bone, and {low:.1%} to {high:.1%} was in training"
