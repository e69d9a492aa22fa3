"""Training slices, made by the same pre-processing that inference applies to a whole volume.

The threshold of the body mask and the intensity statistics belong to a volume, and must come from its
truncated form. So the unit of work is a *sparse stack*: a few slices evenly spaced through one volume. It is
cut and normalised as one, and gives each of its slices as a sample. Our own transforms work slice by slice,
so it can stand in for the volume. Anyone else's may look across slices, and get the whole volume.
"""

import copy
import logging
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from monai.transforms import Compose

import custom_transforms
from custom_transforms import AxialGridd, RandTruncatePosteriord
from custom_transforms.base import Data, require_number, steps_of
from custom_transforms.geometry.axial import Axial
from custom_transforms.geometry.resampling import resample
from synthetic_ct.data.cache import StoredCase
from synthetic_ct.data.case import Case
from synthetic_ct.data.channels import channel_cohort
from synthetic_ct.data.network_input import NetworkInput, on_grid_of_mr
from synthetic_ct.data.patches import Patches
from synthetic_ct.data.prepared import PreparedPairs
from synthetic_ct.data.profile import Profile, bone_share, cohort_profile, mr_profile
from synthetic_ct.data.roles import channels_of, is_mr
from synthetic_ct.data.survey import SURVEY, head_cut
from synthetic_ct.errors import InputError

logger = logging.getLogger(__name__)

Sample = dict[str, np.ndarray]

_STACK_SLICES = 16
_WHOLE_STACK_SLICES = 64  # more, to share out the cost of transforming a whole volume
_MIN_SHARE_IN_CT = 0.5  # of the MR's body in a slice; less means that the CT ends there
_MAX_SHARE_UNCOVERED = 0.02  # in a slice that counts as complete


class SparseStack(NamedTuple):
    case: StoredCase
    span: slice  # of the case's slices
    usable: list[int]  # the positions in that span that are trained on


@dataclass(kw_only=True)
class SliceDataset(PreparedPairs):
    """Cases on the network's ``grid``, from which ``transform`` and ``patches`` draw samples.

    ``complete_only`` leaves out MRs that the scanner cut off, and slices that one scan shows in part.
    ``end_slices`` are left out at each end.
    """

    inputs: Sequence[str]
    grid: AxialGridd
    transform: Sequence[Any]  # in order; lists are unpacked, and None is skipped
    patches: Patches
    find_head: Callable[[Data], Data] | None = None
    complete_only: bool = False
    end_slices: int = 0

    def __post_init__(self) -> None:
        require_number("end_slices", self.end_slices, low=0)
        self._chain = Compose(steps_of(self.transform))
        self._needs_volumes = not all(map(_is_ours, self._chain.transforms))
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
        facts = [case.facts for case in self.prepared if case.facts["slices"]]
        cohort = cohort_profile([each["profile"] for each in facts]) | {
            "deepest_cut_mm": max(cuts, default=0)
        }
        # A tenth of the cases have a front that is this flat or more, as where faces were removed.
        cohort["usual_front_face_mm"] = float(
            np.percentile([each["profile"]["front_face_mm"] for each in facts], 90)
        )
        if channels_of(self.inputs):
            cohort["channels"] = channel_cohort([each["channel_profile"] for each in facts])
        return cohort

    def stacks(self) -> list[SparseStack]:
        stacks = []
        for case in self.prepared:
            if slices := case.facts["slices"]:
                first, end = slices[0], slices[-1] + 1
                step = -(-(end - first) // (_WHOLE_STACK_SLICES if self._needs_volumes else _STACK_SLICES))
                for start in range(first, first + step):
                    usable = [
                        position for position, index in enumerate(range(start, end, step)) if index in slices
                    ]
                    stacks.append(SparseStack(case, slice(start, end, step), usable))
        return stacks

    def samples(self, stack: SparseStack, rng: np.random.Generator) -> list[Sample]:
        if not hasattr(self._own, "chain"):  # each thread needs random states of its own
            self._own.chain = copy.deepcopy(self._chain)
        chain = self._own.chain.set_random_state(seed=int(rng.integers(2**31)))
        slices, slice_mm = stack.case.facts["stack"]
        if self._needs_volumes:
            data = chain(stack.case.load() | {"keep_3d": True})
            indices = [range(slices)[stack.span][position] for position in stack.usable]
        else:
            data = chain(stack.case.load(stack.span, self.patches.mr_slices(slices, slice_mm)[:, stack.span]))
            indices = stack.usable
        seen = NetworkInput(data, self.inputs, self.patches)
        groups = {key: [key] for key in ("ct", "uncovered", "contour")}
        groups["complete_mr"] = [f"complete_{name}" for name in self.inputs if is_mr(name)]
        images = {
            key: np.concatenate([on_grid_of_mr(data, name) for name in names])
            for key, names in groups.items()
            if key in data
        }
        samples = []
        for index in indices:
            # A cut can take the whole of a small slice, which leaves nothing to centre on.
            corners = self.patches.corners(seen.body.voxels[0, index], seen.body.spacing_mm[1]) or [(0, 0)]
            corner = corners[rng.integers(len(corners))]
            sample = {key: self.patches.extract(image[:, index], corner) for key, image in images.items()}
            samples.append(sample | {"inputs": seen.patch(index, self.patches, corner)})
        return samples

    def _settings(self) -> tuple:
        return *super()._settings(), self.grid, self.find_head, self.complete_only, self.end_slices

    def _prepared(self, case: Case) -> Data:
        pair = self.read(case)
        if head_cut(pair).slices.any() and self.complete_only:
            return {"slices": [], "fingerprints": [], "patient_hashes": []}
        profile = mr_profile(Axial.of(pair["mr"])) | {"bone_share": bone_share(Axial.of(pair["ct"]))}
        # The survey is of the complete MR, so nothing that sees a truncated one may have it.
        data = self.grid({key: value for key, value in pair.items() if key not in (*SURVEY, "outline")})
        mr, in_ct = Axial.of(data["mr"]), Axial.of(data["body"]).voxels[0]
        in_mr = resample(Axial.of(pair["mr_outline"]), mr.affine, mr.shape, reach=(np.inf, 0.5, 0.5)).voxels[
            0
        ]
        usable = (in_mr & in_ct).sum(axis=(1, 2)) > _MIN_SHARE_IN_CT * in_mr.sum(axis=(1, 2))
        if self.complete_only:
            uncovered = Axial.of(data["uncovered"]).voxels[0] & (in_mr | in_ct)
            usable &= uncovered.sum(axis=(1, 2)) <= _MAX_SHARE_UNCOVERED * in_mr.sum(axis=(1, 2))
        usable[: self.end_slices] = usable[len(usable) - self.end_slices :] = False
        if not usable.any():
            raise InputError(f"its MR and CT share no slice, besides {self.end_slices} end_slices")
        data["profile"], data["slices"] = profile, np.flatnonzero(usable).tolist()
        data["stack"] = [len(usable), float(mr.spacing_mm[0])]
        return self.find_head(data) if self.find_head else data


def _is_ours(step: object) -> bool:
    return type(step).__module__.startswith(f"{custom_transforms.__name__}.")
