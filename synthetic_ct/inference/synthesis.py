"""The whole path from one MR to its synthetic CT, which validation and inference share."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import Compose
from torch import Tensor

from custom_transforms.base import Data, steps_of
from custom_transforms.ct_body import TISSUE_ABOVE_HU
from custom_transforms.geometry.axial import AIR_HU, MAX_HU, Axial
from custom_transforms.geometry.grid import without_zeroed_back
from custom_transforms.geometry.resampling import resample, slabs
from synthetic_ct.data.network_input import NetworkInput
from synthetic_ct.data.roles import channels_of
from synthetic_ct.data.survey import SURVEY
from synthetic_ct.errors import InputError
from synthetic_ct.inference.inferer import PatchInferer
from synthetic_ct.inference.restoration import Restoration
from synthetic_ct.model.model import Model
from synthetic_ct.model.model_file import ModelFile
from synthetic_ct.model.runtime import Runtime

_REACH = (1, 1, 1)  # the network's grid may end up to half of its voxel short of the MR's
_AIR_BEHIND_MM = 5.0  # left behind restored tissue, so that its skin is inside the image
#: The images of a result, each with the value that pads it.
IMAGES = {"sct": AIR_HU, "inferred": 0, "disagreement": 0}


class Synthesizer:
    """Turn an MR into a synthetic CT, once ``load`` or ``refresh`` has given it weights."""

    def __init__(
        self,
        *,
        model: Model,
        inferer: PatchInferer,
        runtime: Runtime,
        postprocessing: Sequence[Callable[[Data], Data]] = (),
    ) -> None:
        self.model = model
        self.inferer = inferer
        self.runtime = runtime
        self.postprocessing = steps_of(postprocessing)
        self.precision = runtime.precision(model.network)
        self.cohort: dict[str, Any] = {}  # what the training data were like
        self.origin: dict[str, Any] = {}  # which model this is, as a result says it
        self._networks: list[Callable[[Tensor], Tensor]] = []

    def load(self, model_file: ModelFile) -> None:
        """Take the weights of a model file, or of several whose outputs are to be averaged."""
        networks = []
        for member in model_file.members:
            member.load(self.model)
            networks.append(self.runtime.frozen(self.model.network))
        self._networks = networks
        self.cohort = model_file.record["training"]["cohort"]
        self.origin = {
            "bundle": self.model.bundle,
            "task": model_file.record["training"].get("task"),
            "recipe": model_file.recipe,
            "model_sha256": " + ".join(member.sha256() for member in model_file.members),
        }

    def refresh(self) -> None:
        """Take the weights that the model's network has now."""
        self._networks = [self.runtime.frozen(self.model.network)]

    def __call__(self, case: Data) -> Data:
        """Give a surveyed case its ``restoration`` and its ``sct``, in int16 HU.

        The sCT is stored as the MR is, on its grid plus whole voxels at the back. So are the mask of what was
        ``inferred``, and the ``disagreement`` in HU between averaged models, where there is any.
        """
        if missing := [name for name in self.model.inputs if name not in case]:
            raise InputError(f"this model needs a {missing[0]}")
        # These alone, since a case that is being scored holds the truth too.
        inputs: Data = {name: case[name] for name in self.model.inputs} | {
            "channels": channels_of(self.model.inputs)
        }
        whole = Axial.of(case["mr"])
        seen = without_zeroed_back(whole)
        slices, rows, columns = seen.shape
        row_mm = seen.spacing_mm[1]
        roomy = (slices, rows + int(self.model.grid.room_behind_mm / row_mm), columns)

        result = inputs | {key: case[key] for key in SURVEY} | self._on_grid(inputs, seen.affine, roomy)
        for step in self.postprocessing:
            result = step(result)
        sct = Axial.of(result["sct"])
        if sct.shape != roomy or not np.allclose(sct.affine, seen.affine, atol=1e-3):
            raise InputError("a step of postprocessing has moved the sct off the MR's grid")
        if sct.voxels.dtype != np.int16:
            result["sct"] = Axial(
                sct.voxels.round().clip(AIR_HU, MAX_HU).astype(np.int16), sct.affine
            ).image()
        if len(behind := np.flatnonzero((sct.voxels[0, :, rows:] > TISSUE_ABOVE_HU).any(axis=(0, 2)))):
            rows += behind[-1] + 1 + int(np.ceil(_AIR_BEHIND_MM / row_mm))

        def stored(name: str) -> MetaTensor:
            voxels = Axial.of(result[name]).voxels
            final = np.full((1, slices, max(rows, whole.shape[1]), columns), IMAGES[name], voxels.dtype)
            kept = np.s_[:, :, : min(rows, roomy[1])]
            final[kept] = voxels[kept]
            return Axial(final, seen.affine).image(order_of=case["mr"])

        images = {name: stored(name) for name in IMAGES if name in result}
        return (
            case | images | {"restoration": result.get("restoration", Restoration()), "cohort": self.cohort}
        )

    def _on_grid(self, inputs: Data, affine: np.ndarray, shape: Sequence[int]) -> Data:
        output, spread = self._outputs(inputs)
        hu = np.empty((1, *shape), np.int16)
        for some, slab in slabs(output, affine, shape, reach=_REACH):
            hu[:, some] = self.model.ct_scale.to_hu(slab).round_().numpy()
        images = {"sct": hu}
        if spread:
            images["disagreement"] = (
                resample(spread, affine, shape, reach=_REACH).voxels.round().astype(np.int16)
            )
        return {name: Axial(voxels, affine).image() for name, voxels in images.items()}

    def _outputs(self, inputs: Data) -> tuple[Axial, Axial | None]:
        """The networks' mean output on their own grid, and for several the SD of their HU."""
        if not self._networks:
            raise RuntimeError("the model's weights have not been loaded")
        data = Compose(steps_of(self.model.preprocessing))(self.model.grid(inputs))
        seen = NetworkInput(data, self.model.inputs, self.model.patches)
        body = seen.body
        if "contour" in inputs:
            _check_contour(Axial.of(data["contour"]).voxels[0], body.voxels[0])
        outputs = (self.inferer(seen, network) for network in self._networks)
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
