"""What an MR with no CT says of that CT: where the body ends."""

import cv2
import numpy as np

from custom_transforms.base import Data
from custom_transforms.ct_body import TISSUE_ABOVE_HU
from custom_transforms.geometry.axial import AIR_HU, Axial, last_row
from custom_transforms.geometry.cut import Cut
from custom_transforms.geometry.morphology import disc
from synthetic_ct.data.case import Case
from synthetic_ct.data.contours import extended_shape
from synthetic_ct.data.survey import fingerprint

_SKIN_MM = 3.0
_SOLID_BACK_MM = 25.0  # holds no sinus or airway
_BODY_HU = 2 * TISSUE_ABOVE_HU - AIR_HU  # so that interpolation leaves the outline where it is


def with_outline_as_truth(scan: Data, case: Case) -> Data:
    """A scan in the form of a pair, whose ``ct`` is only its body. What a cut has taken is ``uncovered``."""
    mr = Axial.of(scan["mr"])
    body = case.read_mask("body", mr.affine, mr.shape) if case.find("body") else Axial.of(scan["mr_outline"])
    images = {
        "ct": np.where(body.voxels, _BODY_HU, AIR_HU).astype(np.int16),
        "body": body.voxels,
        "outline": body.voxels,
        "uncovered": Cut(scan["cut_rows"]).region(extended_shape(mr)[1])[None],
    }
    facts = {"fingerprints": [fingerprint(mr)]}
    return scan | facts | {key: Axial(voxels, mr.affine).image() for key, voxels in images.items()}


def with_inside_uncovered(case: Data) -> Data:
    """Under the skin, an MR alone teaches nothing but that the back of the head is solid.

    It can show that a voxel is tissue, but never that it is air, and so would teach to fill every sinus.
    Were the back left free too, a restored head would hear only from those that end sooner.
    """
    mr, body, uncovered = (Axial.of(case[key]) for key in ("mr", "body", "uncovered"))
    skin = disc(_SKIN_MM, *mr.spacing_mm[1:])
    deep = np.stack([cv2.erode(plane, skin) for plane in np.ascontiguousarray(body.voxels[0]).view(np.uint8)])
    if mr.plane != "coronal":
        solid_from = last_row(body.voxels[0]).max(axis=1) - _SOLID_BACK_MM / mr.spacing_mm[1]
        deep *= np.arange(mr.shape[1])[:, None] < solid_from[:, None, None]
    unknown = uncovered.voxels.copy()
    unknown[:, :, : mr.shape[1]] |= deep.view(bool)
    return case | {"uncovered": Axial(unknown, mr.affine).image()}
