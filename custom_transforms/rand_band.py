from dataclasses import dataclass

import numpy as np

from custom_transforms.artefact import Section
from custom_transforms.signal_loss import SignalLoss


@dataclass(kw_only=True, eq=False)
class RandBandd(SignalLoss):
    """Lay a saturation band across the body, most often near its edge."""

    max_width_mm: float = 45.0
    trace_prob: float = 0.7

    def inside_mm(self, section: Section) -> np.ndarray:
        angle = self.R.randint(4) * np.pi / 2 if self.R.random() < 0.6 else self.R.uniform(0, 2 * np.pi)
        across = np.array([np.cos(angle), np.sin(angle)], np.float32)
        reach_mm, (rows, columns) = section.outline_mm() @ across, section.grid_mm()
        middle_mm = np.float32(reach_mm.max() - np.ptp(reach_mm) * self.R.random() ** 2 / 2)
        half_mm = np.float32(self.R.uniform(8, self.max_width_mm) / 2)
        return half_mm - np.abs(rows * across[0] + (columns * across[1] - middle_mm))
