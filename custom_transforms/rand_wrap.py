from dataclasses import dataclass

import numpy as np

from custom_transforms.artefact import Artefact, Section, Spoiler


@dataclass(kw_only=True, eq=False)
class RandWrapd(Artefact):
    """Fold what lies beyond a field of view that is too small onto its other side."""

    max_depth_mm: float = 35.0

    def draw(self, section: Section) -> Spoiler:
        axis = self.R.randint(1, 3)
        reach = section.outline_mm()[:, axis - 1] / section.pixel_mm
        depth = min(self.R.uniform(5, self.max_depth_mm) / section.pixel_mm, np.ptp(reach) / 4)
        share, is_cropped = self.R.choice([0, 0.5, 1]), self.R.random() < 0.5
        first = int(reach.min() + share * depth)
        end = max(int(reach.max() + 1 - (1 - share) * depth), first + 1)

        def wrapped(planes: np.ndarray) -> np.ndarray:
            lines = np.moveaxis(planes, axis, 0)
            folded = lines.copy()
            np.add.at(folded, first + (outside - first) % (end - first), lines[outside])
            if is_cropped:
                folded[outside] = 0
            return np.moveaxis(folded, 0, axis)

        outside = np.r_[int(reach.min()) : first, end : int(reach.max()) + 1]
        return wrapped
