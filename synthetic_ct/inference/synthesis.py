"""The whole path from one MR to its synthetic CT, which validation and inference share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import Compose
from torch import Tensor

from custom_transforms.axial import AIR_HU, Axial
from custom_transforms.axial_grid import without_zeroed_back
from custom_transforms.ct_body import TISSUE_ABOVE_HU, outline_of
from custom_transforms.resampling import resample, slabs
from synthetic_ct.errors import InputError
from synthetic_ct.inference.inferer import PatchInferer
from synthetic_ct.inference.model import Model
from synthetic_ct.inference.model_file import ModelFile
from synthetic_ct.inference.restoration import Restoration, RestoreWhereCut
from synthetic_ct.inference.runtime import Runtime

_REACH = (1, 1, 1)  # the network's grid may end up to half of its voxel short of the MR's
_AIR_BEHIND_MM = 5.0  # left behind restored tissue, so that its skin is inside the image


@dataclass(frozen=True)
class Synthesis:
    sct: MetaTensor  # int16 HU, stored as the MR is, on its grid plus whole voxels at the back
    restoration: Restoration
    inferred: MetaTensor | None = None  # a mask of the restored tissue, on the same grid
    disagreement: MetaTensor | None = None  # the SD in HU between averaged models, on the same grid


class Synthesizer:
    """Turn an MR into a synthetic CT, once ``load`` or ``refresh`` has given it weights."""

    def __init__(
        self,
        *,
        model: Model,
        inferer: PatchInferer,
        runtime: Runtime,
        postprocessing: RestoreWhereCut | None = None,
    ) -> None:
        self.model = model
        self.inferer = inferer
        self.runtime = runtime
        self.postprocessing = postprocessing
        self.precision = runtime.precision(model.network)
        self.cohort: dict[str, Any] = {}  # what the training data were like
        self.fingerprint: str | None = None
        self._networks: list[Callable[[Tensor], Tensor]] = []

    def load(self, model_file: ModelFile) -> None:
        """Take the weights of a model file, or of several whose outputs are to be averaged."""
        networks = []
        for member in model_file.members:
            member.load(self.model)
            networks.append(self.runtime.frozen(self.model.network))
        self._networks = networks
        self.cohort = model_file.record["training"]["cohort"]
        self.fingerprint = " + ".join(member.sha256() for member in model_file.members)

    def refresh(self) -> None:
        """Take the weights that the model's network has now."""
        self._networks = [self.runtime.frozen(self.model.network)]

    def __call__(self, mr: MetaTensor, contour: MetaTensor | None = None) -> Synthesis:
        whole = Axial.of(mr)
        seen = without_zeroed_back(whole)
        slices, rows, columns = seen.shape
        row_mm = seen.spacing_mm[1]
        roomy = (slices, rows + int(self.model.grid.room_behind_mm / row_mm), columns)
        output, spread = self._outputs(mr, contour)
        hu = np.empty((1, *roomy), np.int16)
        for some, slab in slabs(output, seen.affine, roomy, reach=_REACH):
            hu[:, some] = self.model.ct_scale.to_hu(slab).round_().numpy()
        del output
        restoration = (
            self.postprocessing(Axial(hu, seen.affine), seen) if self.postprocessing else Restoration()
        )
        if len(behind := np.flatnonzero((hu[0, :, rows:] > TISSUE_ABOVE_HU).any(axis=(0, 2)))):
            rows += behind[-1] + 1 + int(np.ceil(_AIR_BEHIND_MM / row_mm))

        def stored(voxels: np.ndarray, fill: int = 0) -> MetaTensor:
            final = np.full((1, slices, max(rows, whole.shape[1]), columns), fill, voxels.dtype)
            kept = np.s_[:, :, : min(rows, roomy[1])]
            final[kept] = voxels[kept]
            return Axial(final, seen.affine).image(order_of=mr)

        inferred = disagreement = None
        if restoration.cut and restoration.restored_depth_mm:
            inferred = stored((outline_of(hu[0]) & restoration.cut.region(roomy[1]))[None])
        if spread:
            disagreement = stored(
                resample(spread, seen.affine, roomy, reach=_REACH).voxels.round().astype(np.int16)
            )
        return Synthesis(stored(hu, AIR_HU), restoration, inferred, disagreement)

    def _outputs(self, mr: MetaTensor, contour: MetaTensor | None) -> tuple[Axial, Axial | None]:
        """The networks' mean output on their own grid, and for several the SD of their HU."""
        if not self._networks:
            raise RuntimeError("the model's weights have not been loaded")
        if self.model.with_contour and contour is None:
            raise InputError("this model needs a contour")
        inputs = {"mr": mr, "contour": contour} if self.model.with_contour else {"mr": mr}
        data = Compose(self.model.preprocessing)(self.model.grid(inputs))
        body = Axial.of(data["mr_body"])
        images = [Axial.of(data[key]).voxels[0] for key in inputs]
        if self.model.with_contour:
            _check_contour(images[1], body.voxels[0])
        outputs = (self.inferer(images, network, body) for network in self._networks)
        if len(self._networks) == 1:
            return Axial(next(outputs), body.affine), None

        mean: Any = 0
        mean_hu, squares = torch.zeros(2, 1, *body.shape)
        for count, output in enumerate(map(torch.from_numpy, outputs), 1):
            mean += (output.softmax(dim=0) if self.model.levels else output) / len(self._networks)
            change = self.model.ct_scale.to_hu(output) - mean_hu  # Welford's running variance
            mean_hu += change / count
            squares += change.square_() * (1 - 1 / count)
        return Axial(mean.numpy(), body.affine), Axial((squares / (count - 1)).sqrt_().numpy(), body.affine)


def _check_contour(contour: np.ndarray, body: np.ndarray) -> None:
    share = np.count_nonzero(contour & body) / np.count_nonzero(body) if body.any() else 1
    if share < 0.8:
        raise InputError(f"its contour holds only {share:.0%} of the body in its MR; align it with the MR")
