"""More MR images of a case, such as Dixon's water and fat, which must be where and what they claim."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

import cv2
import numpy as np
from scipy import ndimage

from custom_transforms.base import Data
from custom_transforms.geometry.axial import Axial
from custom_transforms.geometry.resampling import resample
from custom_transforms.mr_window import WATER_AND_FAT
from synthetic_ct.data.profile import Profile, Sketch, cohort_profile
from synthetic_ct.data.registration.alignment import ChannelFit
from synthetic_ct.data.survey import outline_in
from synthetic_ct.errors import InputError

_MOST_UNCOVERED = 0.1  # of the body in a slice
_SMALLEST_SLICE_MM2 = 1000
_SKIN_MM, _UNDER_SKIN_MM, _DEEP_MM = 2, 10, 16
_CLEARLY_FATTER = 0.1  # in fat fraction
_DIXON = ("mr", "mr_water", "mr_fat")
_MOST_OFF_THE_SUM = 0.25
_CLEARLY_CLOSER = 0.7
_LEAST_INFORMATION_SHARE = 0.4


def with_channels(case: Data, channels: Sequence[str]) -> Data:
    """Put a surveyed case's channels on its MR's grid, and refuse any that is out of place.

    It gains ``channels``, a ``channel_profile`` to set beside a cohort's, and for Dixon a ``swapped_share``.
    """
    mr, body = Axial.of(case["mr"]), outline_in(case)
    names = [f"mr_{channel}" for channel in channels]
    images = {name: resample(Axial.of(case[name]), mr.affine, mr.shape, mode="linear") for name in names}
    for (first, one), (second, other) in combinations({"mr": mr, **images}.items(), 2):
        if np.array_equal(one.voxels, other.voxels):
            raise InputError(f"its {first} and {second} are the same image")
    fit, sketch = ChannelFit(mr, body), Sketch(mr)
    signals = {name: sketch.signal(image) for name, image in images.items()}
    profile: dict[str, Profile] = {"mr": {"contrast": sketch.contrast(sketch.mr)}}
    for name, image in images.items():
        if problem := fit.misalignment(image):
            raise InputError(f"its {name} is not aligned with its mr: {problem}")
        _check_covers(name, image, body)
        profile[name] = {"contrast": sketch.contrast(signals[name]), "information": fit.information(image)}
    facts: Data = {"channels": list(channels), "channel_profile": profile}
    if set(WATER_AND_FAT) <= set(channels):
        _check_in_phase({name: (signals | {"mr": sketch.mr})[name][sketch.body] for name in _DIXON})
        facts["swapped_share"] = _swapped_share(signals["mr_water"], signals["mr_fat"], sketch.depth_mm)
        if facts["swapped_share"] > 0.5:
            raise InputError("its mr_water and mr_fat are swapped: the fat under the skin is in mr_water")
    return case | {name: image.image() for name, image in images.items()} | facts


def channel_cohort(profiles: Sequence[Mapping[str, Profile]]) -> dict[str, Profile]:
    """What each image is like in these cases."""
    cohort = {}
    for name, first in profiles[0].items():
        own = [profile[name] for profile in profiles]
        # The median, which a case that is mixed up does not draw towards itself.
        usual = {key: np.median([each[key] for each in own], axis=0).tolist() for key in first}
        cohort[name] = cohort_profile(own) | {"usual": usual}
    return cohort


def mix_ups(profile: Mapping[str, Profile], cohort: Mapping[str, Profile]) -> Iterator[str]:
    """What shows that a case's images are not the ones that a cohort has under their names."""

    def distance(name: str, taken_as: str) -> float:
        return float(
            np.abs(np.subtract(profile[name]["contrast"], cohort[taken_as]["usual"]["contrast"])).sum()
        )

    for first, second in combinations(profile, 2):
        as_named = distance(first, first) + distance(second, second)
        if distance(first, second) + distance(second, first) < _CLEARLY_CLOSER * as_named:
            yield f"its {first} and {second} are swapped: each looks like the other in the training data"
            return
    for name in list(profile)[1:]:
        if profile[name]["information"] < _LEAST_INFORMATION_SHARE * cohort[name]["usual"]["information"]:
            yield f"its {name} has little in common with its mr, so it is misaligned or of another scan"


def refuse_mix_ups(case: Mapping[str, Any], cohort: Mapping[str, Profile]) -> None:
    for problem in mix_ups(case.get("channel_profile", {}), cohort):
        raise InputError(problem)


def _check_covers(name: str, image: Axial, body: np.ndarray) -> None:
    pixel_mm2 = image.spacing_mm[1:].prod()
    for index, (plane, mask) in enumerate(zip(image.voxels[0], body, strict=True)):
        x, y, width, height = cv2.boundingRect(np.not_equal(plane, 0, order="C").view(np.uint8))
        area, covered = np.count_nonzero(mask), np.count_nonzero(mask[y : y + height, x : x + width])
        if area * pixel_mm2 > _SMALLEST_SLICE_MM2 and covered < (1 - _MOST_UNCOVERED) * area:
            raise InputError(
                f"its {name} covers only {covered / area:.0%} of the body in slice {index + 1} of its mr"
            )


def _check_in_phase(signals: Mapping[str, np.ndarray]) -> None:
    """The in-phase image is the sum of the other two. The MR need not be that image, but no channel may."""
    total: Any = sum(signals.values())
    for name in _DIXON[1:]:
        if np.linalg.norm(total - 2 * signals[name]) < _MOST_OFF_THE_SUM * np.linalg.norm(signals[name]):
            raise InputError(f"its mr and {name} are swapped: {name} is the sum of the other two")


def _swapped_share(water: np.ndarray, fat: np.ndarray, depth_mm: np.ndarray) -> float:
    """How much of the body is fatter deep inside than under the skin, judged piece by piece in each slice."""
    in_plane = np.pad(ndimage.generate_binary_structure(2, 1)[None], ((1, 1), (0, 0), (0, 0)))
    pieces, count = ndimage.label(depth_mm > 0, in_plane)

    def sums(where: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(pieces[where], None if values is None else values[where], minlength=count + 1)

    under_skin, deep = (depth_mm > _SKIN_MM) & (depth_mm <= _UNDER_SKIN_MM), depth_mm > _DEEP_MM
    outer, inner = (sums(where, fat) / (sums(where, water + fat) + 1e-9) for where in (under_skin, deep))
    is_swapped = inner > outer + _CLEARLY_FATTER
    return float(sums(deep)[is_swapped].sum() / max(1, deep.sum()))
