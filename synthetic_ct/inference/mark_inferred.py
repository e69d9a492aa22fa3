from dataclasses import dataclass

import cv2
import numpy as np

from custom_transforms.base import Data, require_number
from custom_transforms.ct_body import TISSUE_ABOVE_HU
from custom_transforms.geometry.axial import Axial
from custom_transforms.geometry.morphology import box
from custom_transforms.mr_body import tissue_threshold
from synthetic_ct.data.survey import outline_in


@dataclass(kw_only=True)
class MarkInferred:
    """Add to ``inferred`` all tissue for which the MR has no signal, wherever it lies.

    Skin is dark too, so outside the MR's outline only what is thicker than ``skin_mm`` counts, and inside it
    only what is thicker than ``bone_mm``. What was not yet marked is also given as ``repaired``.
    """

    skin_mm: float = 6.0
    bone_mm: float = 18.0

    def __post_init__(self) -> None:
        require_number("skin_mm", self.skin_mm, low=0, high=50)
        require_number("bone_mm", self.bone_mm, low=0, high=50)

    def __call__(self, case: Data) -> Data:
        mr, sct, body = Axial.of(case["mr"]), Axial.of(case["sct"]), outline_in(case)
        known = Axial.of(case["inferred"]).voxels[0] if "inferred" in case else None
        rows, threshold = min(mr.shape[1], sct.shape[1]), tissue_threshold(mr.voxels[0])
        skin, bone = (box(mm, *sct.spacing_mm[1:]) for mm in (self.skin_mm, self.bone_mm))
        repaired = np.zeros(sct.shape, np.uint8)
        for index, plane in enumerate(sct.voxels[0]):
            unseen = np.greater(plane, TISSUE_ABOVE_HU, order="C")
            if known is not None:
                unseen &= ~known[index]
            unseen[:rows] &= mr.voxels[0, index, :rows] < threshold
            outside = unseen.copy()
            outside[:rows] &= ~body[index, :rows]
            for mask, kernel in ((outside, skin), (unseen, bone)):
                if cv2.countNonZero(core := cv2.erode(mask.view(np.uint8), kernel, borderValue=(0,))):
                    # Twice, to take in the corners and the thin ends that the erosion lost.
                    repaired[index] |= cv2.dilate(core, kernel, iterations=2) & mask
        if not repaired.any():
            return case
        inferred = repaired.view(bool) if known is None else repaired.view(bool) | known
        masks = {"repaired": repaired.view(bool), "inferred": inferred}
        return case | {name: Axial(mask[None], sct.affine).image() for name, mask in masks.items()}
