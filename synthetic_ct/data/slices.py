"""Training slices, made by the same pre-processing that inference applies to a whole volume.

Our own transforms work slice by slice, so a sparse stack can stand in for the volume. Anyone else's may look
across slices, and get the whole volume.
"""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from monai.transforms import Compose, Randomizable

import custom_transforms
from custom_transforms import AxialGridd, RandPaintMRd, RandTruncatePosteriord
from custom_transforms.base import Data, require_number, steps_of
from custom_transforms.geometry.axial import PLANES, Axial
from custom_transforms.geometry.grid import planes_of
from custom_transforms.geometry.resampling import resample
from synthetic_ct.data.case import Case
from synthetic_ct.data.cohort import case_profile, training_cohort
from synthetic_ct.data.ct_alone import detail_in, painted, read_ct_alone, telling_slices
from synthetic_ct.data.head_shape import shape_of
from synthetic_ct.data.kinds import KINDS, kind_of
from synthetic_ct.data.mr_alone import with_inside_uncovered
from synthetic_ct.data.network_input import NetworkInput, on_grid_of_mr
from synthetic_ct.data.patches import Patches
from synthetic_ct.data.prepared import PreparedPairs
from synthetic_ct.data.profile import Profile
from synthetic_ct.data.roles import is_mr
from synthetic_ct.data.stacks import SparseStack, stacks_of
from synthetic_ct.data.survey import SURVEY, head_cut
from synthetic_ct.errors import InputError

logger = logging.getLogger(__name__)

Sample = dict[str, np.ndarray]

_STACK_SLICES = 16
_WHOLE_STACK_SLICES = 64  # more, to share out the cost of transforming a whole volume
_MIN_SHARE_IN_CT = 0.5  # of the MR's body in a slice; less means that the CT ends there
_MAX_SHARE_UNCOVERED = 0.02  # in a slice that counts as complete
_FOCUS = {"pair": 0.5, "mr": 0.5, "ct": 2.0}  # of patches on the body, on a cut, and on bone and air
_USES = {"pair": "the CT", "mr": "the outline, and what a cut has taken", "ct": "the CT, from painted MRs"}
_SIDES = {"pair": "both sides", "mr": "the MR side", "ct": "the CT side"}


@dataclass(kw_only=True)
class SliceDataset(PreparedPairs):
    """Cases on the network's ``grid``, from which ``transform`` and ``patches`` draw samples in ``planes``.

    It takes the ``kinds`` of case that have a weight. A kind's share of the samples is its weight times the
    root of its number of cases, so that scarce pairs are neither drowned nor learnt by heart.

    ``complete_only`` leaves out MRs that the scanner cut off, and slices that one scan shows in part.
    ``end_slices`` are left out at each end. With ``edges_unknown``, nothing is taught beyond the image.
    With several ``patches_per_slice``, an epoch makes as many samples from fewer slices.
    """

    inputs: Sequence[str]
    grid: AxialGridd
    transform: Sequence[Any]  # in order; lists are unpacked, and None is skipped
    patches: Patches
    planes: Sequence[str] = ("axial",)
    kinds: Mapping[str, float] = field(default_factory=lambda: {"pair": 1.0})
    find_head: Callable[[Data], Data] | None = None
    with_head_shape: bool = False
    complete_only: bool = False
    end_slices: int = 0
    edges_unknown: bool = False
    patches_per_slice: int = 1

    def __post_init__(self) -> None:
        require_number("end_slices", self.end_slices, low=0)
        require_number("patches_per_slice", self.patches_per_slice, low=1, high=16)
        if "axial" not in self.planes or not set(self.planes) <= set(PLANES):
            raise InputError(f"planes must list axial, and may add coronal and sagittal, not {self.planes!r}")
        if not isinstance(self.kinds, Mapping) or not set(self.kinds) <= set(KINDS):
            raise InputError(f"kinds must give weights to some of {', '.join(KINDS)}, not {self.kinds!r}")
        for kind, weight in self.kinds.items():
            require_number(f"the weight of {kind} in kinds", weight, low=0)
        self._chain = Compose(steps_of(self.transform))
        self._needs_volumes = not all(map(_is_ours, self._chain.transforms))
        self._rates: dict[str, float] = {}

    def __len__(self) -> int:
        """The slices that an epoch draws: all of the kind that has fewest for its share, and some others."""
        return round(self._drawn())

    def prepare(self) -> list[InputError]:
        errors = super().prepare()
        for case in self.prepared:
            if not case.facts["slices"]:
                logger.warning(
                    "Left out case %s: its MR is cut off, so it cannot teach a whole head", case.name
                )
        most = _WHOLE_STACK_SLICES if self._needs_volumes else _STACK_SLICES
        self._stacks = [stack for case in self.prepared for stack in stacks_of(case, most)]
        self._cases = Counter(case.facts["kind"] for case in self.prepared if case.facts["slices"])
        self._slices: Counter[str] = Counter()
        for stack in self._stacks:
            self._slices[stack.case.facts["kind"]] += len(stack.usable)
        rates = {
            kind: self.kinds[kind] * count**0.5 / self._slices[kind] for kind, count in self._cases.items()
        }
        self._rates = {kind: rate / max(rates.values()) for kind, rate in rates.items() if rate}
        if self._cases and not errors and not self._rates.keys() - {"mr"}:
            errors.append(InputError("no training case has a CT to learn from"))
        return errors

    def teaches(self, kind: str) -> bool:
        return kind in self._rates

    def uses(self, *, unpaired: bool = False) -> list[str]:
        """How each kind of case is used, in words."""
        lines = []
        for kind, count in self._cases.items():
            share = self._rates.get(kind, 0) * self._slices[kind] / max(1e-9, self._drawn())
            planes = {stack.plane for stack in self._stacks if stack.case.facts["kind"] == kind}
            listed = ", ".join(plane for plane in PLANES if plane in planes)
            use = f"teach {_USES[kind]}, in {share:.0%} of the samples ({listed})"
            use = f"are drawn, unpaired, for {_SIDES[kind]} of the cycle" if unpaired else use
            lines.append(f"{count} case(s) with {KINDS[kind]} {use if share else 'inform the checks alone'}")
        return lines

    @cached_property
    def cohort(self) -> Profile:
        """What the prepared cases are like, for inference and its checks."""
        cuts = [
            step.depth_mm[1] for step in self._chain.transforms if isinstance(step, RandTruncatePosteriord)
        ]
        cases = [case.facts for case in self.prepared if case.facts["slices"]]
        return training_cohort(cases, self._rates.keys(), max(cuts, default=0))

    def stacks(self, rng: np.random.Generator, kinds: Collection[str] = KINDS) -> list[SparseStack]:
        """Those of one epoch, of some kinds of case. The last of a kind may be drawn in part."""
        rates = {kind: rate for kind, rate in self._rates.items() if kind in kinds}
        left = {
            kind: int(rate / max(rates.values()) * self._slices[kind] + rng.random())
            for kind, rate in rates.items()
        }
        drawn = []
        for stack in (self._stacks[number] for number in rng.permutation(len(self._stacks))):
            usable = np.repeat(stack.usable, int(self.patches_per_slice))
            if count := min(left.get(kind := stack.case.facts["kind"], 0), len(usable)):
                left[kind] -= count
                drawn.append(stack._replace(usable=sorted(rng.permutation(usable)[:count].tolist())))
        return drawn

    def samples(self, stack: SparseStack, rng: np.random.Generator) -> list[Sample]:
        chain, state = self._chain, np.random.RandomState(rng.integers(2**31))
        for step in chain.transforms:  # one state for all, since making one takes as long as most steps
            if isinstance(step, Randomizable):
                step.set_random_state(state=state)
        if self._needs_volumes:
            data = chain(stack.load(self.grid.spacing_mm, None) | {"keep_3d": True})
            indices = [stack.span.start + stack.span.step * position for position in stack.usable]
        else:
            data, indices = chain(stack.load(self.grid.spacing_mm, self.patches)), stack.usable
        seen = NetworkInput.of(data, self.inputs, self.patches)
        groups = {key: [key] for key in ("ct", "uncovered", "contour")}
        groups["complete_mr"] = [f"complete_{name}" for name in self.inputs if is_mr(name)]
        images = {
            key: np.concatenate([on_grid_of_mr(data, name) for name in names])
            for key, names in groups.items()
            if key in data
        }
        kind, bodies, ct = stack.case.facts["kind"], seen.body.voxels[0], images["ct"][0]
        lacks_ct = np.full((1, 1, 1), kind == "mr")
        wanted: Any = bodies
        if kind == "ct":
            wanted = {index: detail_in(ct[index], bodies[index]) for index in set(indices)}
        elif lacks_ct and "truncated_region" in data:
            wanted = on_grid_of_mr(data, "truncated_region")[0] & (ct > 0)
        samples, row_mm = [], seen.body.spacing_mm[1]
        for index in indices:
            corner = self.patches.drawn(bodies[index], row_mm, rng, wanted=wanted[index], focus=_FOCUS[kind])
            sample = {
                key: self.patches.extract(image[:, index], corner, key == "uncovered" and self.edges_unknown)
                for key, image in images.items()
            }
            samples.append(sample | {"inputs": seen.patch(index, self.patches, corner), "lacks_ct": lacks_ct})
        return samples

    def _drawn(self) -> float:
        return sum(rate * self._slices[kind] for kind, rate in self._rates.items())

    def _settings(self) -> tuple:
        own = self.grid, self.find_head, self.complete_only, self.end_slices, self._planes, self._painting
        return *super()._settings(), *own, sorted(self.kinds), self.with_head_shape

    @property
    def _planes(self) -> Sequence[str]:
        """A transform that may look across slices must see them in the order that inference gives it."""
        return ["axial"] if self._needs_volumes else self.planes

    @property
    def _painting(self) -> RandPaintMRd | None:
        return next((step for step in self._chain.transforms if isinstance(step, RandPaintMRd)), None)

    def _prepared(self, case: Case) -> Data:
        kind = kind_of(case)
        if kind == "ct" and kind in self.kinds and self._painting:
            pair: Data = read_ct_alone(case, skin_mm=self.skin_mm) | {
                "patient_hashes": self.patient_hashes(case)
            }
            scan = painted(pair, self._painting)
        elif kind == "ct" or kind not in self.kinds:
            lacking = "ct" if kind == "mr" else "mr"
            raise InputError(
                f"it has no {lacking} image, and this recipe does not learn from {KINDS[kind]}, "
                "as tuned.yaml does"
            )
        else:
            scan = pair = self.read(case)
            if head_cut(pair).slices.any() and self.complete_only:
                return {"slices": {}, "fingerprints": [], "patient_hashes": []}
        profile = case_profile(scan, kind) | {"head_shape": self.with_head_shape and shape_of(scan)}
        pair = with_inside_uncovered(pair) if kind == "mr" and not self.complete_only else pair
        # Coarser pixels are stored as they are, and refined a few slices at a time.
        spacing_mm = max(self.grid.spacing_mm, round(Axial.of(pair["mr"]).spacing_mm[1:].min(), 4))
        # The survey is of the complete MR, so nothing that sees a truncated one may have it.
        data = replace(self.grid, spacing_mm=spacing_mm)(
            {key: value for key, value in pair.items() if key not in (*SURVEY, "outline")}
        )
        data |= profile | self._usable(data, Axial.of(scan["mr_outline"]))
        return self.find_head(data) if self.find_head else data

    def _usable(self, data: Data, outline: Axial) -> Data:
        """The ``slices`` to train on in each plane, with the others' parts in them ``uncovered``."""
        mr, in_ct, uncovered = (Axial.of(data[key]) for key in ("mr", "body", "uncovered"))
        in_mr = resample(outline, mr.affine, mr.shape, reach=(np.inf, 0.5, 0.5)).voxels[0]
        shared, areas = in_mr & in_ct.voxels[0], in_mr.sum(axis=(1, 2))
        usable = shared.sum(axis=(1, 2)) > _MIN_SHARE_IN_CT * areas
        if self.complete_only:
            usable &= (uncovered.voxels[0] & (in_mr | in_ct.voxels[0])).sum(
                axis=(1, 2)
            ) <= _MAX_SHARE_UNCOVERED * areas
        if len(usable) > 1:
            usable[: self.end_slices] = usable[len(usable) - self.end_slices :] = False
        if not usable.any():
            raise InputError(f"its MR and CT share no slice, besides {self.end_slices} end_slices")
        if mr.plane not in self.planes:
            raise InputError(f"it is a {mr.plane} slice, and this recipe learns from axial ones alone")
        slices = {mr.plane: usable}
        for plane in [plane for plane in planes_of(mr)[1:] if plane in self._planes]:
            if plane == "coronal" and data["kind"] == "mr":  # it shows nothing of a cut
                continue
            slices[plane] = Axial(shared[None, usable], mr.affine).turned(plane).voxels[0].any(axis=(1, 2))
        if data["kind"] == "ct" and len(usable) > 1:
            ct = Axial.of(data["ct"])
            slices = {
                plane: telling_slices(ct.turned(plane), in_ct.turned(plane), slices[plane])
                for plane in slices
            }
        left_out = uncovered.voxels | (~usable & (areas > 0))[:, None, None]
        return {
            "slices": {plane: np.flatnonzero(chosen).tolist() for plane, chosen in slices.items()},
            "uncovered": Axial(left_out, mr.affine).image(),
        }


def _is_ours(step: object) -> bool:
    return type(step).__module__.startswith(f"{custom_transforms.__name__}.")
