"""How wrong a result expects to be."""

import math
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from custom_transforms.base import Data
from custom_transforms.ct_body import TISSUE_ABOVE_HU
from custom_transforms.geometry.axial import Axial
from custom_transforms.geometry.morphology import filled
from synthetic_ct.model.record import Record

_MEAN_PER_SD = math.sqrt(2 / math.pi)  # of the size of a normal error
_MAY_BE_BODY_HU = 200  # air that is expected to be this wrong may well be tissue


def with_expected_error(case: Data, records: Sequence[Record]) -> Data:
    """Finish the case's ``expected_error``, which is 0 outside the body, and add ``expected_mae_hu``.

    A network with no error map is expected to be as wrong everywhere as it was in validation.
    """
    sct = Axial.of(case["sct"])
    usual_hu = fmean(record.mae_hu for record in records)
    if case["has_error_map"]:
        errors = Axial.of(case["expected_error"]).voxels[0]
    elif math.isfinite(usual_hu):
        errors = np.full(sct.shape, round(usual_hu), np.int16)
    else:
        return case | {"expected_mae_hu": math.nan}
    spreads = Axial.of(case["disagreement"]).voxels[0] if "disagreement" in case else None
    total, count = 0.0, 0
    for index, error in enumerate(errors):
        body = sct.voxels[0, index] > TISSUE_ABOVE_HU
        if case["has_error_map"]:
            body |= error > _MAY_BE_BODY_HU
        body = filled(body.view(np.uint8))
        if spreads is not None:
            error[:] = np.hypot(error, _MEAN_PER_SD * spreads[index]).round()
        error *= body
        total, count = total + float(error.sum()), count + int(np.count_nonzero(body))
    return case | {
        "expected_error": Axial(errors[None], sct.affine).image(),
        "expected_mae_hu": total / max(count, 1),
    }
