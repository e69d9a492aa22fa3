from dataclasses import dataclass

import numpy as np

from custom_transforms.base import Data
from custom_transforms.geometry.axial import Axial
from synthetic_ct.checks.verdict import Figure, Finding, Notes, Thresholds


@dataclass(kw_only=True)
class SignalVoid(Thresholds):
    """The MR has a void that is wider than ``review_mm``, and ``review_factor`` times any in training.

    With ``sinus_mm`` the body is a head. A void up to that width is then normal in the face, and
    the rest of the head is compared with the same part in training.
    """

    review_mm: float
    review_factor: float
    sinus_mm: float = 0.0

    def __call__(self, case: Data) -> Notes:
        sketch, cohort = case["sketch"], case["cohort"]
        across_mm, may_be_lung = sketch.voids()
        yield from (Figure(name, case["profile"][name]) for name in ("void_mm", "lower_void_mm"))
        # Lungs in training would hide metal, so what lies below them is compared with its like.
        usual_mm = np.where(may_be_lung, cohort["void_mm"][1], cohort["lower_void_mm"][1])
        limit_mm = np.maximum(self.review_mm, self.review_factor * usual_mm)
        grid = Axial(sketch.body[None], sketch.affine)
        if self.sinus_mm:
            across_mm = np.maximum(across_mm, sketch.hollows())
            off_face_mm = cohort.get("off_face_void_mm", [0])[-1]
            is_bone = sketch.signal(Axial.of(case["sct"])) > 200
            elsewhere_mm = np.where(is_bone, limit_mm, max(self.review_mm, self.review_factor * off_face_mm))
            limit_mm = np.where(sketch.face(), np.maximum(limit_mm, self.sinus_mm), elsewhere_mm)
        if (odd_mm := across_mm * (across_mm > limit_mm)).any():
            yield Finding(
                "review",
                f"the MR has a signal void {odd_mm.max():.0f} mm across, as metal leaves",
                grid.position_mm(np.unravel_index(odd_mm.argmax(), odd_mm.shape)),
            )
