from dataclasses import dataclass

import numpy as np

from custom_transforms.artefact import Section
from custom_transforms.signal_loss import SignalLoss


@dataclass(kw_only=True, eq=False)
class RandCutd(SignalLoss):
    """End the field of view inside the body, on any side, along a line or a circle."""

    max_depth_mm: float = 50.0
    uneven_prob: float = 0.6

    def inside_mm(self, section: Section) -> np.ndarray:
        is_square = self.R.random() < 0.6
        angle = self.R.randint(4) * np.pi / 2 if is_square else self.R.uniform(0, 2 * np.pi)
        outwards = np.array([np.cos(angle), np.sin(angle)], np.float32)
        outline, (rows, columns) = section.outline_mm(), section.grid_mm()
        reach_mm = outline @ outwards
        edge_mm = reach_mm.max() - min(self.R.uniform(3, self.max_depth_mm), np.ptp(reach_mm) / 3)
        if self.R.random() < 0.5:
            return rows * outwards[0] + (columns * outwards[1] - np.float32(edge_mm))
        radius_mm, middle = self.R.uniform(0.5, 1.0) * np.ptp(reach_mm), outline.mean(axis=0)
        row, column = (middle + (edge_mm - radius_mm - middle @ outwards) * outwards).astype(np.float32)
        return np.hypot(rows - row, columns - column) - np.float32(radius_mm)
