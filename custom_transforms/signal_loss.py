from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from custom_transforms.artefact import Artefact, Section, Spoiler


@dataclass(kw_only=True, eq=False)
class SignalLoss(Artefact):
    """Take the signal out of a region, sharply or in a fade, and leave zeros, noise or a trace of it."""

    max_fade_mm: float = 16.0
    trace_prob: float = 0.25
    uneven_prob: float = 0.0  # of the region lying elsewhere in the neighbouring slices

    @abstractmethod
    def inside_mm(self, section: Section) -> np.ndarray:
        """How far each pixel is inside the region, which is negative outside it."""

    def draw(self, section: Section) -> Spoiler:
        inside_mm = self.inside_mm(section)
        fade_mm = self.R.uniform(2, self.max_fade_mm) if self.R.random() < 0.5 else section.pixel_mm / 2
        depth = np.float32(self.R.uniform(0.85, 0.99) if self.R.random() < self.trace_prob else 1)
        noise = self.log_uniform(0.01, 0.1) if self.R.random() < 0.6 else 0
        # The end of a tilted scan cuts each slice somewhere else, which a network must not take for anatomy.
        shifts_mm = np.zeros(count := section.neighbours)
        if count and self.R.random() < self.uneven_prob:
            shifts_mm = self.R.uniform(-60, 60, count) * self.R.randint(2, size=count)

        def spoil(planes: np.ndarray) -> np.ndarray:
            offsets_mm = np.zeros((len(planes), 1, 1), np.float32)
            offsets_mm[1 : 1 + len(shifts_mm), 0, 0] = shifts_mm
            lost = ((inside_mm + offsets_mm) / np.float32(fade_mm) + 0.5).clip(0, 1)
            planes = planes * (1 - lost * depth)
            return self.noisy(planes, noise * lost) if noise else planes

        return spoil
