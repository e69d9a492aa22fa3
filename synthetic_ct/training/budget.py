"""How much of a run is spent, and learning-rate schedules over that share."""

import math
import time

from ignite.engine import State

from custom_transforms.base import require_number
from synthetic_ct.errors import InputError


class Budget:
    """A number of epochs and perhaps of minutes, which ends with whichever runs out first."""

    def __init__(self, *, max_epochs: int, max_minutes: float | None = None) -> None:
        if not isinstance(max_epochs, int) or max_epochs < 1:
            raise InputError(f"max_epochs must be a whole number of at least 1, not {max_epochs!r}")
        if max_minutes is not None:
            require_number("max_minutes", max_minutes, low=1e-3)
        self.max_epochs = max_epochs
        self.max_minutes = max_minutes
        self.start()

    def start(self) -> None:
        self._started = time.monotonic()

    @property
    def seconds_spent(self) -> float:
        return time.monotonic() - self._started

    def share_spent(self, state: State, *, iterations_ago: int = 0) -> float:
        of_epochs = (state.iteration - iterations_ago) / (self.max_epochs * (state.epoch_length or 1))
        # In whole seconds, or jitter at the start would make a run that ends by epochs unrepeatable.
        of_minutes = int(self.seconds_spent) / 60 / self.max_minutes if self.max_minutes else 0
        return min(1.0, max(of_epochs, of_minutes))


def linear_decay(share_spent: float) -> float:
    """CycleGAN's schedule: constant for the first half, then straight down to zero."""
    return min(1.0, 2 * (1 - share_spent))


def warm_cosine(share_spent: float) -> float:
    """Up over the first 3%, then down half a cosine."""
    return min(1.0, 0.1 + 0.9 * share_spent / 0.03) * (1 + math.cos(math.pi * share_spent)) / 2
