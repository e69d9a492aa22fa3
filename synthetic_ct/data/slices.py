"""Training slices, made by the same pre-processing that inference applies to a whole volume.

The threshold of the body mask and the intensity statistics belong to a volume, and must come from its
truncated form. So the unit of work is a *comb*: a few slices evenly spaced through one volume. It is a
thin copy of the volume, is cut and normalised as one, and gives each of its slices as a sample.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import Compose
from torch import Tensor

from custom_transforms import AxialGridd
from custom_transforms.axial import Axial
from custom_transforms.base import Data, require_number
from custom_transforms.mr_body import mr_body
from synthetic_ct.data.pairs import Pairs
from synthetic_ct.data.patches import Patches
from synthetic_ct.errors import InputError

logger = logging.getLogger(__name__)

Sample = dict[str, np.ndarray]
Batch = dict[str, Tensor]

_COMB_SLICES = 16
_SHUFFLED_SLICES = 256
_SAMPLE_KEYS = ("mr", "complete_mr", "contour", "ct", "uncovered")
_MIN_SHARE_IN_CT = 0.5  # of the MR's body in a slice; less means that the CT ends there
_MAX_SHARE_UNCOVERED = 0.02  # in a slice that counts as complete


@dataclass(kw_only=True)
class SliceDataset(Pairs):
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

    def __len__(self) -> int:
        return sum(len(case["slices"]) for case in self.prepared)

    def _keep(self, pair: Data) -> list[Data]:
        if self.complete_only and pair["cut"].slices.any():
            logger.warning(
                "Left out case %s: its MR is cut off, so it cannot teach a whole head", pair["name"]
            )
            return []
        del pair["outline"], pair["cut"]
        case = self.grid(pair)
        in_mr, in_ct = mr_body(Axial.of(case["mr"])), Axial.of(case["body"]).voxels[0]
        usable = (in_mr & in_ct).sum(axis=(1, 2)) > _MIN_SHARE_IN_CT * in_mr.sum(axis=(1, 2))
        if self.complete_only:
            uncovered = Axial.of(case["uncovered"]).voxels[0] & (in_mr | in_ct)
            usable &= uncovered.sum(axis=(1, 2)) <= _MAX_SHARE_UNCOVERED * in_mr.sum(axis=(1, 2))
        usable[: self.end_slices] = usable[len(usable) - self.end_slices :] = False
        if not usable.any():
            raise InputError(f"its MR and CT share no slice, besides {self.end_slices} end_slices")
        case["slices"] = np.flatnonzero(usable)
        return [self.find_head(case) if self.find_head else case]

    def combs(self) -> list[tuple[Data, slice]]:
        combs = []
        for case in self.prepared:
            first, last = case["slices"][[0, -1]]
            step = -(-(last + 1 - first) // _COMB_SLICES)
            combs += [(case, slice(first + offset, last + 1, step)) for offset in range(step)]
        return combs

    def samples(self, case: Data, comb: slice, rng: np.random.Generator) -> list[Sample]:
        data = {
            key: _every(value, comb) if isinstance(value, MetaTensor) else value
            for key, value in case.items()
        }
        self._chain.set_random_state(seed=int(rng.integers(2**31)))
        data = self._chain(data)
        body = Axial.of(data["mr_body"])
        images = {key: Axial.of(data[key]).voxels for key in _SAMPLE_KEYS if key in data}
        samples = []
        for index in np.flatnonzero(np.isin(np.arange(comb.start, comb.stop, comb.step), case["slices"])):
            # A cut can take the whole of a small slice, which leaves nothing to centre on.
            corners = self.patches.corners(body.voxels[0, index], body.spacing_mm[1]) or [(0, 0)]
            corner = corners[rng.integers(len(corners))]
            samples.append(
                {key: self.patches.extract(image[:, index], corner) for key, image in images.items()}
            )
        return samples


@dataclass(kw_only=True)
class SliceBatches:
    """Shuffled batches. An epoch draws each slice once, and depends on ``seed`` and its number alone.

    Each batch has ``mr``, ``ct`` and ``uncovered``, and may have ``complete_mr``, ``contour`` and
    ``ct_contour``. With ``unpaired``, the CT and its contour come from a slice that is drawn independently.
    """

    dataset: SliceDataset
    batch_size: int
    seed: int = 0
    unpaired: bool = False
    epoch: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.batch_size, int) or self.batch_size < 1:
            raise InputError(f"batch_size must be a whole number of at least 1, not {self.batch_size!r}")

    def __len__(self) -> int:
        if not len(self.dataset):
            raise InputError("no case is left to train on: this method needs MRs that show the whole head")
        return max(1, len(self.dataset) // self.batch_size)

    def __iter__(self) -> Iterator[Batch]:
        self.epoch += 1
        mr_side = self._shuffled(stream=0)
        ct_side = self._shuffled(stream=1) if self.unpaired else None
        for _ in range(len(self)):
            samples = [next(mr_side) for _ in range(self.batch_size)]
            partners = [next(ct_side) for _ in samples] if ct_side else samples
            batch = {key: _stack(partners if key == "ct" else samples, key) for key in samples[0]}
            if "contour" in batch:
                batch["ct_contour"] = _stack(partners, "contour")
            yield batch

    def _shuffled(self, stream: int) -> Iterator[Sample]:
        rng = np.random.default_rng([self.seed, self.epoch, stream])
        combs, pool = self.dataset.combs(), []
        while True:  # round again only to fill the one batch of a tiny dataset
            for index in rng.permutation(len(combs)):
                case, comb = combs[index]
                pool += self.dataset.samples(case, comb, rng)
                while len(pool) > _SHUFFLED_SLICES:
                    yield pool.pop(rng.integers(len(pool)))
            while pool:
                yield pool.pop(rng.integers(len(pool)))


def _steps(transform: Sequence[Any]) -> Iterator[Callable[[Data], Data]]:
    for step in transform:
        if isinstance(step, Sequence):
            yield from _steps(step)
        elif step is not None:
            yield step


def _every(image: MetaTensor, comb: slice) -> MetaTensor:
    axial = Axial.of(image)
    to_volume = np.diag([float(comb.step), 1, 1, 1])
    to_volume[0, 3] = comb.start
    # A copy, so that no transform can change the case that later epochs draw from.
    return Axial(axial.voxels[:, comb].copy(), axial.affine @ to_volume).image()


def _stack(samples: Sequence[Sample], key: str) -> Tensor:
    return torch.from_numpy(np.stack([sample[key] for sample in samples]))
