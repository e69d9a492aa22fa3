from dataclasses import dataclass

import numpy as np

from custom_transforms.artefact import Artefact, Section, Spoiler


@dataclass(kw_only=True, eq=False)
class RandShadingd(Artefact):
    """Shade the slice steeply from one side to the other, as an uncorrected surface coil does."""

    max_gain: float = 8.0  # between the two sides of the body

    def draw(self, section: Section) -> Spoiler:
        angle = self.R.uniform(0, 2 * np.pi)
        along = np.array([np.cos(angle), np.sin(angle)], np.float32)
        reach_mm, (rows, columns) = section.outline_mm() @ along, section.grid_mm()
        share = (rows * along[0] + columns * along[1] - reach_mm.mean()) / (np.ptp(reach_mm) + 1)
        gain = np.float32(self.log_uniform(1.5, self.max_gain)) ** share.clip(-0.6, 0.6)
        return lambda planes: planes * gain
