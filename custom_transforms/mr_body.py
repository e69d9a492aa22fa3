from dataclasses import dataclass

import cv2
import numpy as np

from custom_transforms.base import Data, KeyedTransform, Keys
from custom_transforms.geometry.axial import Axial, on_grid_of
from custom_transforms.geometry.morphology import closed, disc, filled_to_edges

_BRIDGE_MM = 4.0  # closes the ear canals, nostrils and dark bone that would let the outside in
_SPECK_MM2 = 50.0


@dataclass(kw_only=True, eq=False)
class MRBodyMaskd(KeyedTransform):
    """Find the body in an MR, dark bone, lungs and gas included, and add it as ``<key>_body``.

    >>> import torch; from monai.data import MetaTensor
    >>> mr = torch.zeros(1, 60, 60, 1); mr[:, 10:50, 10:50] = 100; mr[:, 20:40, 20:40] = 0
    >>> bool(MRBodyMaskd(keys="mr")({"mr": MetaTensor(mr)})["mr_body"][0, 30, 30, 0])
    True
    """

    keys: Keys = ("mr",)

    def __call__(self, data: Data) -> Data:
        data = dict(data)
        for key in self.key_iterator(data):
            mr = Axial.of(data[key])
            bodies = [mr_body(Axial(channel[None], mr.affine)) for channel in mr.voxels]
            data[f"{key}_body"] = on_grid_of(data[key], np.stack(bodies))
        return data


def mr_body(mr: Axial) -> np.ndarray:
    """The body as a mask of (slice, row, column)."""
    _, row_mm, column_mm = mr.spacing_mm
    threshold = tissue_threshold(mr.voxels[0])
    body = np.zeros(mr.shape, np.uint8)
    for plane, mask in zip(mr.voxels[0], body, strict=True):
        # Zeros round the image were not scanned, so the image's true edge is where they end.
        x, y, width, height = cv2.boundingRect(np.not_equal(plane, 0, order="C").view(np.uint8))
        if width:
            scanned = np.s_[y : y + height, x : x + width]
            tissue = cv2.medianBlur(np.greater(plane[scanned], threshold, order="C").view(np.uint8), 3)
            min_area = _SPECK_MM2 / (row_mm * column_mm)
            tissue = filled_to_edges(tissue, min_area=min_area / 5)  # or closing would join up the noise
            tissue = closed(tissue, disc(_BRIDGE_MM, row_mm, column_mm))
            mask[scanned] = filled_to_edges(tissue, min_area=min_area)
    return body.view(bool)


def spike_level(signal: np.ndarray) -> float:
    """A signal far above any tissue's. A few faulty voxels may exceed it, and must not set a statistic."""
    sample = signal.ravel()[:: 1 + signal.size // 200_000]
    return 4 * float(np.percentile(sample[sample > 0], 99.8)) if sample.max() > 0 else np.inf


def tissue_threshold(mr: np.ndarray) -> float:
    """The signal that parts tissue from air: a share of typical tissue, and clear of the noise."""
    sample = mr[:: max(1, len(mr) // 16), ::2, ::2]
    signal = np.sort(sample[sample > 0])
    if not len(signal):
        return 0.0
    signal = signal.clip(max=spike_level(signal))
    # Weighting each voxel by its signal makes the median blind to how much air is in view.
    typical = signal[np.searchsorted(total := signal.cumsum(dtype=float), total[-1] / 2)]
    dark = signal[: np.searchsorted(signal, 0.25 * typical)]
    noise = dark[len(dark) // 2] if len(dark) else 0
    return float(np.clip(2.2 * noise, 0.13 * typical, 0.3 * typical))
