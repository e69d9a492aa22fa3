from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor

from custom_transforms.base import Data, KeyedTransform, Keys
from custom_transforms.geometry.axial import AIR_HU, MAX_HU


@dataclass(kw_only=True, eq=False)
class SimplifyCTd(KeyedTransform):
    """Replace each voxel by the number of its level of bulk density; a network gives a logit for each.

    A voxel on a threshold belongs to the level above it, except on the last: the paper's densest level
    is *above* 400 HU.

    >>> SimplifyCTd().simplified_hu(Tensor([-950, -700, 149, 150, 400, 401])).tolist()
    [-1024.0, -600.0, 0.0, 200.0, 200.0, 600.0]
    """

    keys: Keys = ("ct",)
    thresholds_hu: Sequence[float] = (-910, -800, -600, 150, 400)
    levels_hu: Sequence[int] = (AIR_HU, -800, -600, 0, 200, 600)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, values in (("thresholds_hu", self.thresholds_hu), ("levels_hu", self.levels_hu)):
            if not isinstance(values, Sequence) or not values or any(a >= b for a, b in pairwise(values)):
                raise ValueError(f"{name} must be a rising list, not {values!r}")
        if len(self.levels_hu) != len(self.thresholds_hu) + 1:
            raise ValueError(f"levels_hu must be one more than thresholds_hu, not {self.levels_hu!r}")
        if self.levels_hu[0] != AIR_HU or self.levels_hu[-1] > MAX_HU or any(hu % 1 for hu in self.levels_hu):
            raise ValueError(
                f"levels_hu must be whole HU from {AIR_HU}, the background, not {self.levels_hu!r}"
            )

    def __call__(self, data: Data) -> Data:
        data = dict(data)
        for key in self.key_iterator(data):
            data[key] = self._level_numbers(data[key])
        return data

    def simplified_hu(self, ct_hu: Tensor) -> Tensor:
        return self._levels(ct_hu)[self._level_numbers(ct_hu).int()]

    def to_hu(self, logits: Tensor) -> Tensor:
        """The likeliest level of (level, ...), as (1, ...). A tie goes to the lowest, so zeros are air."""
        best, hu = logits[0].clone(), torch.full_like(logits[0], AIR_HU)
        for logit, level_hu in zip(logits[1:], self.levels_hu[1:], strict=True):
            hu.masked_fill_(logit > best, level_hu)
            torch.maximum(best, logit, out=best)
        return hu[None]

    @property
    def channels(self) -> int:
        return len(self.levels_hu)

    def error_hu(self, logits: Tensor, level_numbers: Tensor) -> Tensor:
        """How wrong each voxel of a batch is."""
        levels = self._levels(logits)
        return (levels[logits.max(dim=1, keepdim=True).indices] - levels[level_numbers.int()]).abs_()

    def picture(self, batch: Tensor) -> Tensor:
        """A batch of level numbers, or of logits, as the image from 0 to 1 that a discriminator judges.

        Logits show their likeliest level, so the discriminator cannot tell them from real levels by their
        softness, and pass back the gradient of their mean level (a straight-through estimate).
        """
        levels = (self._levels(batch) - AIR_HU) / (self.levels_hu[-1] - AIR_HU)
        if batch.shape[1] == 1:
            return levels[batch.int()]
        mean = (batch.contiguous().softmax(dim=1) * levels[:, None, None]).sum(dim=1, keepdim=True)
        return levels[batch.max(dim=1, keepdim=True).indices] + (mean - mean.detach())

    def _levels(self, like: Tensor) -> Tensor:
        return torch.tensor(self.levels_hu, dtype=torch.float32, device=like.device)

    def _level_numbers(self, ct_hu: Tensor) -> Tensor:
        numbers = (ct_hu > self.thresholds_hu[-1]).byte()
        for threshold_hu in self.thresholds_hu[:-1]:
            numbers += ct_hu >= threshold_hu
        return numbers
