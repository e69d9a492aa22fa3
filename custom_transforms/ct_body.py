from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

from custom_transforms.base import Data, KeyedTransform, Keys
from custom_transforms.geometry.axial import AIR_HU, Axial, on_grid_of
from custom_transforms.geometry.morphology import closed, disc, filled, filled_to_edges

TISSUE_ABOVE_HU = -400

_SHELL_MM = 2.5  # masks, head rests and couch skins are thinner than twice this
_CORE_MM = 9.0  # every part of the body is somewhere thicker than twice this


@dataclass(kw_only=True, eq=False)
class CTBodyMaskd(KeyedTransform):
    """Set everything outside the body to air: the couch, the head rest and the immobilisation mask.

    The body is ``body_key`` where the data has it. Otherwise it is found in the CT, and added there.

    >>> import torch; from monai.data import MetaTensor
    >>> ct = torch.full((1, 60, 60, 1), -1000.0); ct[:, 10:50, 15:55] = 0; ct[:, :, 4:7] = 200  # a couch
    >>> CTBodyMaskd()({"ct": MetaTensor(ct)})["ct"][0, 30, [5, 30], 0].tolist()
    [-1024.0, 0.0]
    """

    keys: Keys = ("ct",)
    body_key: str = "body"

    def __call__(self, data: Data) -> Data:
        data = dict(data)
        for key in self.key_iterator(data):
            ct = Axial.of(data[key])
            if self.body_key not in data:
                data[self.body_key] = on_grid_of(data[key], ct_body(ct)[None])
            data[key] = on_grid_of(data[key], masked_ct(ct, Axial.of(data[self.body_key])).voxels)
        return data


def masked_ct(ct: Axial, body: Axial, *, skin_mm: float = 0) -> Axial:
    """Air outside the body. A hole in it is inside, since one drawn on MR may well leave out dark bone.

    Within ``skin_mm`` of the body, the CT keeps its own fade into air, but nothing as dense as tissue.
    """
    inside = np.stack([filled_to_edges((plane > 0).view(np.uint8)) for plane in body.voxels[0]])
    hu = ct.voxels.clip(min=AIR_HU)
    if skin_mm:
        hu = np.where(inside[None], hu, hu.clip(max=TISSUE_ABOVE_HU))
        inside = np.stack([cv2.dilate(plane, disc(skin_mm, *ct.spacing_mm[1:])) for plane in inside])
    return Axial(np.where(inside[None], hu, AIR_HU), ct.affine)


def outline_of(sct: np.ndarray) -> np.ndarray:
    """The outline of a CT with no couch: what is denser than air, with the holes in each slice filled."""
    return np.stack([filled((plane > TISSUE_ABOVE_HU).view(np.uint8)) for plane in sct]).view(bool)


def ct_body(ct: Axial) -> np.ndarray:
    """The body as a mask of (slice, row, column), with lungs, gas and arms."""
    _, row_mm, column_mm = ct.spacing_mm
    shell, core = (disc(radius_mm, row_mm, column_mm) for radius_mm in (_SHELL_MM, _CORE_MM))
    dense = np.greater(ct.voxels[0], TISSUE_ABOVE_HU, order="C").view(np.uint8)
    thick = np.stack([cv2.morphologyEx(plane, cv2.MORPH_OPEN, shell) for plane in dense])
    cores = np.stack([cv2.erode(plane, core, borderValue=(0,)) for plane in thick]).view(bool)
    pieces, count = ndimage.label(thick)
    has_core = np.zeros(count + 1, np.uint8)
    has_core[pieces[cores]] = 1
    # Opening rounded off the ears and the nose, and a pixel's growth gives their edges back.
    one_pixel = np.ones((3, 3), np.uint8)
    return np.stack(
        [
            filled_to_edges(closed(cv2.dilate(has_core[piece], one_pixel) & plane, shell))
            for piece, plane in zip(pieces, dense, strict=True)
        ]
    ).view(bool)
