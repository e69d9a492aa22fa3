"""A CT with no MR, in the form of a pair."""

import cv2
import numpy as np

from custom_transforms import RandPaintMRd
from custom_transforms.base import Data, channel_keys
from custom_transforms.ct_body import masked_ct
from custom_transforms.geometry.axial import AIR_HU, Axial
from synthetic_ct.data.case import Case
from synthetic_ct.data.coverage import blank_slices
from synthetic_ct.data.pairs import read_body
from synthetic_ct.data.scans import scan_of
from synthetic_ct.data.survey import fingerprint

_AIR_ROUND_MM = 20.0
_LEAST_SHARE = 0.1  # of the slices that is kept, however plain they are
_AROUND = np.ones((3, 3), np.uint8)


def read_ct_alone(case: Case, *, skin_mm: float) -> Data:
    """The box round a CT's body. The CT stands in its ``mr`` too, for ``RandPaintMRd`` to paint over."""
    raw = Axial.of(case.read("ct"))
    body = read_body(case, raw)
    ct = masked_ct(raw, body, skin_mm=skin_mm).voxels
    column, row, width, height = cv2.boundingRect(body.voxels[0].any(axis=0).view(np.uint8))
    rows, columns = np.ceil(_AIR_ROUND_MM / raw.spacing_mm[1:]).astype(int)
    top, left = max(0, row - rows), max(0, column - columns)
    box, affine = np.s_[..., top : row + height + rows, left : column + width + columns], raw.affine.copy()
    affine[:3, 3] = raw.position_mm((0, top, left))
    uncovered = body.voxels & blank_slices(raw)[:, None, None]
    images = {"mr": ct - AIR_HU, "ct": ct, "body": body.voxels, "uncovered": uncovered}
    facts: Data = {"name": case.name, "kind": "ct", "channels": case.choices.channels}
    facts |= {"fingerprints": [fingerprint(raw)]}
    return facts | {key: Axial(voxels[box], affine).image() for key, voxels in images.items()}


def detail_in(ct: np.ndarray, body: np.ndarray) -> np.ndarray:
    """The strength of the edges of bone and air under the skin of a slice. Air is 0 in ``ct``."""
    inside = cv2.erode(np.greater(body, 0, order="C").view(np.uint8), _AROUND).view(bool)
    water = max(float(np.median(ct[inside])), 1e-3) if inside.any() else 1.0
    density = np.divide(ct, water, dtype=np.float32, order="C").clip(max=2)
    return cv2.morphologyEx(density, cv2.MORPH_GRADIENT, _AROUND) ** 2 * inside


def telling_slices(ct: Axial, body: Axial, usable: np.ndarray) -> np.ndarray:
    """Thin out the ``usable`` slices, in proportion to how little detail they have."""
    detail = np.array(
        [detail_in(*planes).sum() for planes in zip(ct.voxels[0] - AIR_HU, body.voxels[0], strict=True)]
    )
    shares = usable * (detail / max(detail[usable].max(), 1e-9)).clip(min=_LEAST_SHARE)
    return np.diff(np.ceil(shares.cumsum()), prepend=0) > 0


def painted(case: Data, painting: RandPaintMRd) -> Data:
    """The case with one of the MRs that training will paint for it, surveyed."""
    painting.set_random_state(int(case["fingerprints"][0][:7], 16))
    images = painting(case | {"keep_3d": True})
    return case | scan_of({name: images[name] for name in ("mr", *channel_keys(images))})
