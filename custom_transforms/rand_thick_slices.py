from dataclasses import dataclass

import cv2
import numpy as np

from custom_transforms.artefact import Artefact, Section, Spoiler


@dataclass(kw_only=True, eq=False)
class RandThickSlicesd(Artefact):
    """Coarsen the rows, the columns or both, as thick coronal or sagittal slices and large pixels do."""

    max_mm: float = 7.0

    def draw(self, section: Section) -> Spoiler:
        size = section.body.shape[::-1]
        is_coarse = [(True, False), (False, True), (True, True)][self.R.randint(3)]
        factor = max(1.0, self.R.uniform(1.5, self.max_mm) / section.pixel_mm / sum(is_coarse) ** 0.5)
        small = [
            max(1, round(n / factor)) if coarse else n for n, coarse in zip(size, is_coarse, strict=True)
        ]
        return lambda planes: np.stack(
            [cv2.resize(cv2.resize(plane, small, interpolation=cv2.INTER_AREA), size) for plane in planes]
        )
