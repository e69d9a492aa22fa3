from dataclasses import dataclass

import numpy as np

from custom_transforms.artefact import Section
from custom_transforms.signal_loss import SignalLoss


@dataclass(kw_only=True, eq=False)
class RandVoidd(SignalLoss):
    """Leave a hole as metal does, at the skin or anywhere inside."""

    max_width_mm: float = 95.0

    def inside_mm(self, section: Section) -> np.ndarray:
        outline, (rows, columns) = section.outline_mm(), section.grid_mm()
        on_skin = outline[self.R.randint(len(outline))]
        row, column = on_skin + (outline.mean(axis=0) - on_skin) * np.float32(self.R.random() ** 1.5)
        stretch = np.float32(self.log_uniform(0.8, 1.25))
        radius_mm = np.float32(self.R.uniform(12, self.max_width_mm) / 2)
        return radius_mm - np.hypot((rows - row) * stretch, (columns - column) / stretch)
