from dataclasses import dataclass

import numpy as np
from scipy import fft

from custom_transforms.artefact import Artefact, Section, Spoiler


@dataclass(kw_only=True, eq=False)
class RandGhostsd(Artefact):
    """Add faint copies along the phase axis: regular ones as pulsation gives, or a smear as motion does."""

    max_strength: float = 0.3

    def draw(self, section: Section) -> Spoiler:
        axis = self.R.randint(1, 3)
        lines, strength = section.body.shape[axis - 1], self.R.uniform(0.05, self.max_strength)
        if self.R.random() < 0.5:
            gains = np.where(np.arange(lines) % self.R.randint(2, 9), 1, 1 - 3 * strength).astype(complex)
        else:  # each run of lines is taken with the patient somewhere else
            shifts = self.R.normal(0, 12 * strength / section.pixel_mm, 12)[np.arange(lines) * 12 // lines]
            gains = np.exp(2j * np.pi * np.fft.fftfreq(lines) * (shifts - shifts[[0, -1]].mean()))
        gains[0] = 1
        by_line = gains.astype(np.complex64).reshape(-1, *[1] * (2 - axis))
        return lambda planes: np.abs(fft.ifft(fft.fft(planes, axis=axis) * by_line, axis=axis))
