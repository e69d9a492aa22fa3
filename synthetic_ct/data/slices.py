"""Training slices, made by the same pre-processing that inference applies to a whole volume.

The threshold of the body mask and the intensity statistics belong to a volume, and must come from its
truncated form. So the unit of work is a *comb*: a few slices evenly spaced through one volume. It is a
thin copy of the volume, is cut and normalised as one, and gives each of its slices as a sample.
"""

import copy
import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from monai.transforms import Compose

from custom_transforms import AxialGridd, RandTruncatePosteriord
from custom_transforms.axial import Axial
from custom_transforms.base import Data, require_number
from custom_transforms.cut_detection import Cut
from custom_transforms.mr_body import mr_body
from synthetic_ct.data.cache import StoredCase
from synthetic_ct.data.case import Case
from synthetic_ct.data.patches import Patches
from synthetic_ct.data.prepared import PreparedPairs
from synthetic_ct.data.profile import Profile, bone_share, cohort_profile, mr_profile
from synthetic_ct.errors import InputError

logger = logging.getLogger(__name__)

Sample = dict[str, np.ndarray]

_COMB_SLICES = 16
_SAMPLE_KEYS = ("complete_mr", "contour", "ct", "uncovered")
_MIN_SHARE_IN_CT = 0.5  # of the MR's body in a slice; less means that the CT ends there
_MAX_SHARE_UNCOVERED = 0.02  # in a slice that counts as complete


class Comb(NamedTuple):
    case: StoredCase
    teeth: slice  # of the case's slices
    slices: list[int]  # which of those teeth are trained on


@dataclass(kw_only=True)
class SliceDataset(PreparedPairs):
    """Cases on the network's ``grid``, from which ``transform`` and ``patches`` draw samples.

    ``complete_only`` leaves out MRs that the scanner cut off, and slices that one scan shows in part.
    ``end_slices`` are left out at each end.
    """

    grid: AxialGridd
    transform: Sequence[Any]  # in order; lists are unpacked, and None is skipped
    patches: Patches
    find_head: Callable[[Data], Data] | None = None
    complete_only: bool = False
    end_slices: int = 0

    def __post_init__(self) -> None:
        require_number("end_slices", self.end_slices, low=0)
        self._chain = Compose(list(_steps(self.transform)))
        self._own = threading.local()

    def __len__(self) -> int:
        return sum(len(case.facts["slices"]) for case in self.prepared)

    def prepare(self) -> list[InputError]:
        errors = super().prepare()
        for case in self.prepared:
            if not case.facts["slices"]:
                logger.warning(
                    "Left out case %s: its MR is cut off, so it cannot teach a whole head", case.name
                )
        return errors

    def profile(self) -> Profile:
        """What these cases are like, for the checks that inference makes."""
        cuts = [
            step.depth_mm[1] for step in self._chain.transforms if isinstance(step, RandTruncatePosteriord)
        ]
        profiles = [case.facts["profile"] for case in self.prepared if case.facts["slices"]]
        return cohort_profile(profiles) | {"deepest_cut_mm": max(cuts, default=0)}

    def combs(self) -> list[Comb]:
        combs = []
        for case in self.prepared:
            if slices := case.facts["slices"]:
                first, end = slices[0], slices[-1] + 1
                step = -(-(end - first) // _COMB_SLICES)
                for start in range(first, first + step):
                    usable = [
                        position for position, index in enumerate(range(start, end, step)) if index in slices
                    ]
                    combs.append(Comb(case, slice(start, end, step), usable))
        return combs

    def samples(self, comb: Comb, rng: np.random.Generator) -> list[Sample]:
        if not hasattr(self._own, "chain"):  # each thread needs random states of its own
            self._own.chain = copy.deepcopy(self._chain)
        mr_slices = self.patches.mr_slices(*comb.case.facts["stack"])[:, comb.teeth]
        chain = self._own.chain.set_random_state(seed=int(rng.integers(2**31)))
        data = chain(comb.case.load(comb.teeth, mr_slices))
        mr, body = Axial.of(data["mr"]).voxels, Axial.of(data["mr_body"])
        images = {key: Axial.of(data[key]).voxels for key in _SAMPLE_KEYS if key in data}
        samples = []
        for index in comb.slices:
            # A cut can take the whole of a small slice, which leaves nothing to centre on.
            corners = self.patches.corners(body.voxels[0, index], body.spacing_mm[1]) or [(0, 0)]
            corner = corners[rng.integers(len(corners))]
            sample = {key: self.patches.extract(image[:, index], corner) for key, image in images.items()}
            samples.append(sample | {"mr": self.patches.extract_mr(mr[:, index], corner)})
        return samples

    def _settings(self) -> tuple:
        return *super()._settings(), self.grid, self.find_head, self.complete_only, self.end_slices

    def _prepared(self, case: Case) -> Data:
        pair = self.read(case)
        if Cut(pair.pop("cut_rows")).slices.any() and self.complete_only:
            return {"slices": [], "fingerprints": [], "patient_hashes": []}
        del pair["outline"]
        profile = mr_profile(Axial.of(pair["mr"])) | {"bone_share": bone_share(Axial.of(pair["ct"]))}
        data = self.grid(pair | {"profile": profile})
        in_mr, in_ct = mr_body(Axial.of(data["mr"])), Axial.of(data["body"]).voxels[0]
        usable = (in_mr & in_ct).sum(axis=(1, 2)) > _MIN_SHARE_IN_CT * in_mr.sum(axis=(1, 2))
        if self.complete_only:
            uncovered = Axial.of(data["uncovered"]).voxels[0] & (in_mr | in_ct)
            usable &= uncovered.sum(axis=(1, 2)) <= _MAX_SHARE_UNCOVERED * in_mr.sum(axis=(1, 2))
        usable[: self.end_slices] = usable[len(usable) - self.end_slices :] = False
        if not usable.any():
            raise InputError(f"its MR and CT share no slice, besides {self.end_slices} end_slices")
        data["slices"] = np.flatnonzero(usable).tolist()
        data["stack"] = [len(usable), float(Axial.of(data["mr"]).spacing_mm[0])]
        return self.find_head(data) if self.find_head else data


def _steps(transform: Sequence[Any]) -> Iterator[Callable[[Data], Data]]:
    for step in transform:
        if isinstance(step, Sequence):
            yield from _steps(step)
        elif step is not None:
            yield step
