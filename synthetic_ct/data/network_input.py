from collections.abc import Sequence

import numpy as np

from custom_transforms.base import Data
from custom_transforms.geometry.axial import Axial
from synthetic_ct.data.patches import Patches
from synthetic_ct.errors import InputError


class NetworkInput:
    """A pre-processed case as a network sees it, in training and in use.

    Its channels are the MR, how the MR differs in each neighbouring slice, and then the other ``inputs``.
    An MR of scattered slices brings its neighbours with it, along its channel axis.
    """

    def __init__(self, case: Data, inputs: Sequence[str], patches: Patches) -> None:
        self.body = Axial.of(case["mr_body"])
        mr, *others = (on_grid_of_mr(case, name) for name in inputs)
        self._mr, self._others = mr, [image[0] for image in others]
        self._around = patches.mr_slices(self.body.shape[0], self.body.spacing_mm[0])

    def patch(self, index: int, patches: Patches, corner: Sequence[int]) -> np.ndarray:
        mr = self._mr[:, index] if len(self._mr) > 1 else self._mr[0, self._around[:, index]]
        patch = patches.extract(np.stack([*mr, *(image[index] for image in self._others)]), corner)
        patch[1 : len(self._around)] -= patch[0]
        return patch


def on_grid_of_mr(case: Data, name: str) -> np.ndarray:
    """An image's axial voxels, unless a transform has moved it and not the MR, or the MR and not it."""
    mr, image = Axial.of(case["mr"]), Axial.of(case[name])
    has_moved = not np.allclose(image.affine, mr.affine, atol=1e-3) and image.voxels.any()
    if has_moved or image.shape != mr.shape:
        raise InputError(f"a transform moved only one of mr and {name}; give it both in its keys")
    return image.voxels
