"""The order in which training meets its slices."""

from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import count, islice, tee
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from synthetic_ct import ranks
from synthetic_ct.data.kinds import KINDS
from synthetic_ct.data.slices import Sample, SliceDataset
from synthetic_ct.data.stacks import SparseStack
from synthetic_ct.data.workers import in_workers, usual_workers
from synthetic_ct.errors import InputError

Batch = dict[str, Tensor]

#: How far a slice may stray from the others of its stack, and so how many are in memory.
_SHUFFLED_SLICES = 256
_SIDES = (("pair", "mr"), ("pair", "ct"))  # the kinds of case that an unpaired MR and CT come from
_TURN_SLICES = 256


class _Draw(NamedTuple):
    """One slice, as its stack, the seed of that stack's transforms, and its place in the stack."""

    stack: SparseStack
    seed: tuple[int, ...]
    position: int
    is_first: bool  # of its stack
    is_last: bool


@dataclass(kw_only=True)
class SliceBatches:
    """Shuffled batches. An epoch prepares no slice twice, and depends on ``seed`` and its number alone.

    Each batch has ``inputs``, ``ct``, ``uncovered`` and ``lacks_ct``, and may have ``complete_mr`` and
    ``contour``. With ``unpaired``, the MR is a real one and the CT comes from a slice that is drawn
    independently. The MR that belongs to that CT, or was painted from it, is in ``ct_inputs`` and
    ``ct_complete_mr``.

    ``num_workers`` processes prepare them, by default as many as there are cores.
    """

    dataset: SliceDataset
    batch_size: int
    seed: int = 0
    unpaired: bool = False
    num_workers: int | None = None

    def __post_init__(self) -> None:
        for name, value in (("batch_size", self.batch_size), ("num_workers", self.num_workers or 1)):
            if not isinstance(value, int) or value < 1:
                raise InputError(f"{name} must be a whole, positive number, not {getattr(self, name)!r}")

    def __len__(self) -> int:
        """The batches that each rank takes in an epoch."""
        if not len(self.dataset):
            raise InputError("no case is left to train on: this method needs MRs that show the whole head")
        return max(1, len(self.dataset) // (self.batch_size * ranks.count()))

    def after(self, iteration: int, *, share_cores: bool = True) -> Generator[Batch, None, None]:
        """Batches without end, from the one that follows that many.

        If the workers ``share_cores`` with the network, the two take turns. Its threads wait for one another,
        so all of them would be as slow as one that a worker holds up.
        """
        workers = usual_workers(share_cores=share_cores) if self.num_workers is None else self.num_workers
        most = max(1, _TURN_SLICES // self.batch_size) if share_cores and workers else 1
        with (
            closing(self._samples(iteration, 0, workers, share_cores)) as mr_side,
            closing(self._samples(iteration, 1, workers, share_cores)) as ct_side,
        ):
            for turn in count(1):  # they start short, so that the first steps do not wait
                yield from [self._batch(mr_side, ct_side) for _ in range(min(turn**2, most))]

    def _batch(self, mr_side: Iterator[Sample], ct_side: Iterator[Sample]) -> Batch:
        batch = _batched(list(islice(mr_side, self.batch_size)))
        if self.unpaired:
            other = _batched(list(islice(ct_side, self.batch_size)))
            batch |= {f"ct_{key}": other[key] for key in ("inputs", "complete_mr") if key in other}
            batch["ct"] = other["ct"]
        return batch

    def _samples(
        self, iteration: int, stream: int, workers: int, share_cores: bool
    ) -> Generator[Sample, None, None]:
        def prepare(draw: _Draw) -> list[Sample]:
            return self.dataset.samples(draw.stack, np.random.default_rng(draw.seed))

        draws, ahead = tee(self._plan(iteration, stream))
        firsts, started = (draw for draw in ahead if draw.is_first), {}
        with closing(in_workers(prepare, firsts, workers, ahead=1 if share_cores else 4)) as prepared:
            for draw in draws:
                if draw.is_first:
                    started[draw.seed] = next(prepared)
                yield (started.pop(draw.seed) if draw.is_last else started[draw.seed])[draw.position]

    def _plan(self, iteration: int, stream: int) -> Iterator[_Draw]:
        first_epoch, done = divmod(iteration, len(self))
        for epoch in count(first_epoch):
            rng = np.random.default_rng([self.seed, epoch, stream])
            stacks = self.dataset.stacks(rng, _SIDES[stream] if self.unpaired else KINDS)
            slices = [
                (number, position)
                for number in rng.permutation(len(stacks))
                for position in range(len(stacks[number].usable))
            ]
            length = len(self) * self.batch_size
            own = np.arange(length) + rng.uniform(0, _SHUFFLED_SLICES, length)
            order = [slices[(ranks.rank() * length + index) % len(slices)] for index in own.argsort()]
            order = order[done * self.batch_size :] if epoch == first_epoch else order

            needed, drawn = Counter(number for number, _ in order), Counter[int]()
            for number, position in order:
                drawn[number] += 1
                seed = (self.seed, epoch, stream, number + 1)
                yield _Draw(
                    stacks[number], seed, position, drawn[number] == 1, drawn[number] == needed[number]
                )


def _batched(samples: Sequence[Sample]) -> Batch:
    return {key: torch.from_numpy(np.stack([sample[key] for sample in samples])) for key in samples[0]}
