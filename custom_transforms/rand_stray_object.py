from dataclasses import dataclass

import cv2
import numpy as np

from custom_transforms.artefact import Artefact, Section, Spoiler


@dataclass(kw_only=True, eq=False)
class RandStrayObjectd(Artefact):
    """Put something bright outside the body, such as a coil's marker, a pad or a tube."""

    min_signal: float = 0.4  # as multiples of the tissue's
    max_signal: float = 4.0

    def draw(self, section: Section) -> Spoiler:
        outline = section.outline_mm()
        on_skin = outline[self.R.randint(len(outline))]
        outwards = on_skin - outline.mean(axis=0)
        thickness_mm, length_mm = self.R.uniform(2, 12), self.log_uniform(4, 60)
        centre_mm = on_skin + outwards / (np.linalg.norm(outwards) + 1) * (
            thickness_mm + self.R.uniform(0, 20)
        )
        radii = [max(1, round(mm / section.pixel_mm)) for mm in (thickness_mm, length_mm)]
        shape, turn_deg = np.zeros(section.body.shape, np.float32), np.degrees(np.arctan2(*outwards))
        centre = [round(mm / section.pixel_mm) for mm in centre_mm[::-1]]
        cv2.ellipse(shape, centre, radii, float(turn_deg), 0, 360, (1,), cv2.FILLED)
        added = cv2.blur(shape * ~section.body, (2, 2)) * self.log_uniform(self.min_signal, self.max_signal)
        return lambda planes: planes + added
