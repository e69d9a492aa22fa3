from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from custom_transforms.base import Data
from custom_transforms.geometry.axial import PLANES, Axial
from custom_transforms.geometry.grid import respaced
from custom_transforms.geometry.resampling import resample
from synthetic_ct.data.patches import Patches
from synthetic_ct.errors import InputError


@dataclass(eq=False)
class NetworkInput:
    """A pre-processed case as a network sees it, in training and in use.

    Its channels are the MR, how the MR differs in each neighbouring slice, and then the other inputs.
    An MR of scattered slices brings its neighbours with it, along its channel axis.
    """

    body: Axial
    images: list[np.ndarray]  # on the body's grid, with the MR first
    patches: Patches

    def __post_init__(self) -> None:
        self._around = self.patches.mr_slices(self.body.shape[0], self.body.spacing_mm[0])

    @classmethod
    def of(cls, case: Data, inputs: Sequence[str], patches: Patches) -> "NetworkInput":
        return cls(Axial.of(case["mr_body"]), [on_grid_of_mr(case, name) for name in inputs], patches)

    def in_plane(self, plane: str, slice_mm: float) -> "NetworkInput":
        """The same volume as slices of any plane, with the same pixels, about that far apart or more."""
        pixel_mm, across = self.body.spacing_mm[1], PLANES[plane].index(0)
        spacing_mm = [max(slice_mm, pixel_mm) if axis == across else pixel_mm for axis in range(3)]
        if plane == "axial" and self.body.spacing_mm[0] > 0.75 * spacing_mm[0]:
            return self
        grid = respaced(self.body, spacing_mm)
        body, *images = (
            resample(Axial(voxels, self.body.affine), *grid).turned(plane)
            for voxels in (self.body.voxels, *self.images)
        )
        return NetworkInput(body, [image.voxels for image in images], self.patches)

    def patch(self, index: int, patches: Patches, corner: Sequence[int]) -> np.ndarray:
        mr, *others = self.images
        planes = mr[:, index] if len(mr) > 1 else mr[0, self._around[:, index]]
        patch = patches.extract(np.stack([*planes, *(image[0, index] for image in others)]), corner)
        patch[1 : len(self._around)] -= patch[0]
        return patch


def on_grid_of_mr(case: Data, name: str) -> np.ndarray:
    """An image's axial voxels, unless a transform has moved it and not the MR, or the MR and not it."""
    mr, image = Axial.of(case["mr"]), Axial.of(case[name])
    has_moved = not np.allclose(image.affine, mr.affine, atol=1e-3) and image.voxels.any()
    if has_moved or image.shape != mr.shape:
        raise InputError(f"a transform moved only one of mr and {name}; give it both in its keys")
    return image.voxels
