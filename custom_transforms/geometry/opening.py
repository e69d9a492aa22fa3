"""Tell from a body's own shape and skin that its back is missing, whatever lies behind it.

A scan may end in noise, a fade or a curve as well as in zeros. It then leaves a face that is too flat, with
corners that are too sharp, or one that has no skin.
"""

import cv2
import numpy as np
from scipy import ndimage

from custom_transforms.geometry.axial import Axial, last_row
from custom_transforms.geometry.cut import find_cut

_TILTS = np.radians(np.arange(-45, 46, 2.5))[:, None]  # so that the four sides cover every direction
_ROUGHNESS_MM = 1.5
_COARSEST_MM = 4.1  # in coarser rows, any back looks flat
_RAGGED_MM = 8.0  # of the face's width may stick out behind it
_IN_FRONT_MM = 5.0
_LAYERS_MM = 22.0  # hold the skin, and the bone or muscle under it
_GAP_MM = 5.0
SCALP_CONTRAST = 0.55  # generous, so that less is no proof of a cut unless a network finds one too
_MIDDLE_SHARE = 0.4  # of the body's width, in which rows run about square to the skin
_MIN_HEIGHT_MM = 15.0
FLAT_MM = 90.0
_FLAT_DEPTH_MM = 10.0
_BARE_CONTRAST = 0.4
_VAULT_MM = 110.0
_WIDE_SHARE = 0.7


def views(*images: Axial) -> dict[str, list[Axial]]:
    """For each side, the images turned so that it is their back. Only their spacing stays true."""
    turned = [Axial(image.voxels.swapaxes(2, 3), image.affine[:, [0, 2, 1, 3]]) for image in images]
    anterior, right = (
        [Axial(each.voxels[:, :, ::-1], each.affine) for each in some] for some in (images, turned)
    )
    return {"posterior": list(images), "anterior": anterior, "left": turned, "right": right}


def flatness(body: Axial) -> tuple[np.ndarray, np.ndarray]:
    """For each slice, the width of the flattest stretch of its back, and what a round body has behind it."""
    _, row_mm, column_mm = body.spacing_mm
    rough_mm, ragged = max(_ROUGHNESS_MM, 1.05 * row_mm), int(_RAGGED_MM / column_mm) + 1
    in_front_mm = max(_IN_FRONT_MM, 3 * row_mm)
    face_mm, near_mm = np.zeros((2, body.shape[0]))
    for index, ends in enumerate(last_row(body.voxels[0]) if row_mm <= _COARSEST_MM else ()):
        if len(columns := np.flatnonzero(ends >= 0)) > ragged:
            heights_mm = np.cos(_TILTS) * ends[columns] * row_mm - np.sin(_TILTS) * columns * column_mm
            depths_mm = np.partition(heights_mm, -ragged)[:, -ragged, None] - heights_mm
            widths_mm = [
                (depths_mm < mm).sum(axis=1) * column_mm / np.cos(_TILTS[:, 0])
                for mm in (rough_mm, rough_mm + in_front_mm)
            ]
            face_mm[index], near_mm[index] = (width[widths_mm[0].argmax()] for width in widths_mm)
    # Near the back of a round body, the square of its width grows in step with the depth. Some of that
    # depth is only the roughness that the face was allowed.
    return face_mm, in_front_mm * face_mm**2 / np.maximum(near_mm**2 - face_mm**2, 50) - 1.5 * rough_mm


def skin_contrast(mr: Axial, body: Axial) -> np.ndarray:
    """For each slice, by what share the signal falls from the skin of its back to what lies under it.

    Scalp lies on dark bone, and fat on muscle. A face that was cut only grows brighter inwards. It is NaN
    where there is no body.
    """
    layers, contrasts = np.arange(max(3, round(_LAYERS_MM / mr.spacing_mm[1])))[:, None], []
    for plane, ends in zip(mr.voxels[0], last_row(body.voxels[0]), strict=True):
        columns = np.flatnonzero(ends >= len(layers))
        margin = int(len(columns) * (1 - _MIDDLE_SHARE) / 2)
        if not len(columns := columns[margin : len(columns) - margin]):
            contrasts.append(np.nan)
            continue
        contrasts.append(_fall(plane[ends[columns] - layers, columns].mean(axis=1)))
    return np.array(contrasts)


def skin_contrast_at(piece: np.ndarray, mr: np.ndarray, body: np.ndarray, pixel_mm: float) -> float:
    """As ``skin_contrast``, in one slice, where a piece outside the body meets it from any direction."""
    depths = cv2.distanceTransform(body.view(np.uint8), cv2.DIST_L2, 3)
    from_piece = cv2.distanceTransform((~piece).view(np.uint8), cv2.DIST_L2, 3)
    under = body & (depths * pixel_mm < _LAYERS_MM) & ((from_piece - depths) * pixel_mm < _GAP_MM)
    layers = depths[under].round().astype(int)
    counts = np.bincount(layers)
    return _fall(np.bincount(layers, mr[under])[counts > 0] / counts[counts > 0]) if under.any() else np.nan


def _fall(signal: np.ndarray) -> float:
    return float((np.maximum.accumulate(signal) - signal).max() / max(signal.max(), 1e-9))


def vault(body: Axial) -> np.ndarray:
    """The slices through the widest part of a skull. Nearer the top they run along the scalp."""
    areas, levels_mm = np.array([np.count_nonzero(plane) for plane in body.voxels[0]]), body.slice_levels_mm
    is_high = levels_mm > levels_mm[areas > 0].max(initial=-np.inf) - _VAULT_MM
    return is_high & (areas > _WIDE_SHARE * areas[is_high].max())


def lacks_scalp(mr: Axial, body: Axial, *, below: float) -> np.ndarray:
    """The slices of the vault whose back has less ``skin_contrast`` than that."""
    return lasting(vault(body) & (skin_contrast(mr, body) < below), body)


def is_cut_off(mr: Axial, body: Axial, *, even_with_skin: bool = False) -> np.ndarray:
    """The slices in which the scan ends inside the body's back, or that back is flat and has no skin."""
    face_mm, missing_mm = flatness(body)
    is_bare = (face_mm >= FLAT_MM) & (missing_mm >= _FLAT_DEPTH_MM)
    is_bare &= even_with_skin or skin_contrast(mr, body) < _BARE_CONTRAST
    return find_cut(mr, body.voxels[0]).slices | lasting(is_bare, body)


def lasting(slices: np.ndarray, body: Axial) -> np.ndarray:
    """Those that form a run. One odd slice may be anatomy."""
    with_body = int(body.voxels[0].any(axis=(1, 2)).sum())
    return ndimage.binary_opening(
        slices, np.ones(min(int(np.ceil(_MIN_HEIGHT_MM / body.spacing_mm[0])), max(1, with_body // 2)))
    )
