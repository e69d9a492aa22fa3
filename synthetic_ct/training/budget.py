"""How much of a run is spent, and learning-rate schedules over that share."""

import math
from dataclasses import dataclass

from custom_transforms.base import require_number
from synthetic_ct.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Budget:
    """A number of epochs and perhaps of minutes, which ends with whichever runs out first."""

    max_epochs: int
    max_minutes: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.max_epochs, int) or self.max_epochs < 1:
            raise InputError(f"max_epochs must be a whole number of at least 1, not {self.max_epochs!r}")
        if self.max_minutes is not None:
            require_number("max_minutes", self.max_minutes, low=1e-3)

    def share_spent(self, epochs: float, seconds: float) -> float:
        # In whole seconds, or jitter at the start would make a run that ends by epochs unrepeatable.
        of_minutes = int(seconds) / 60 / self.max_minutes if self.max_minutes else 0
        return min(1.0, max(epochs / self.max_epochs, of_minutes))

    def seconds_left(self, share_spent: float, seconds: float) -> float:
        at_this_pace = seconds * (1 - share_spent) / share_spent
        return (
            min(at_this_pace, max(0, 60 * self.max_minutes - seconds)) if self.max_minutes else at_this_pace
        )


def linear_decay(share_spent: float) -> float:
    """CycleGAN's schedule: constant for the first half, then straight down to zero."""
    return min(1.0, 2 * (1 - share_spent))


def warm_cosine(share_spent: float) -> float:
    """Up over the first 3%, then down half a cosine."""
    return min(1.0, 0.1 + 0.9 * share_spent / 0.03) * (1 + math.cos(math.pi * share_spent)) / 2
