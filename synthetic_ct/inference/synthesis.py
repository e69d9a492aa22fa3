"""The whole path from one MR to its synthetic CT, which validation and inference share."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import Compose
from torch import Tensor

from custom_transforms.base import Data, steps_of
from custom_transforms.ct_body import TISSUE_ABOVE_HU
from custom_transforms.geometry.axial import AIR_HU, MAX_HU, Axial
from custom_transforms.geometry.grid import planes_of
from custom_transforms.geometry.resampling import slabs
from synthetic_ct.data.network_input import NetworkInput
from synthetic_ct.data.profile import Profile, merged
from synthetic_ct.data.regions import NECK
from synthetic_ct.data.roles import channels_of
from synthetic_ct.data.survey import SURVEY
from synthetic_ct.errors import InputError
from synthetic_ct.inference.ensemble import Ensemble
from synthetic_ct.inference.expected_error import with_expected_error
from synthetic_ct.inference.inferer import PatchInferer
from synthetic_ct.inference.planes import across_planes
from synthetic_ct.inference.restoration import Restoration, RestoreWhereCut
from synthetic_ct.model.model import ERROR_UNIT_HU, Model
from synthetic_ct.model.model_file import ModelFile
from synthetic_ct.model.record import Record
from synthetic_ct.model.runtime import Runtime

_REACH = (1, 1, 1)  # the network's grid may end up to half of its voxel short of the MR's
_MAP_MM = 2.0  # is fine enough for a map of errors, and a quarter of the work
_AIR_BEHIND_MM = 5.0  # left behind restored tissue, so that its skin is inside the image
#: The images of a result, each with the value that pads it.
IMAGES = {"sct": AIR_HU, "inferred": 0, "repaired": 0, "disagreement": 0, "expected_error": 0}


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
        self.records = [Record()]  # of each network

    @property
    def restores(self) -> bool:
        """Whether it answers for the back of a head that the MR does not show."""
        return any(isinstance(step, RestoreWhereCut) for step in self.postprocessing)

    @property
    def restores_neck(self) -> bool:
        return self.restores and NECK in self.cohort.get("cut_regions", ())

    def load(self, model_file: ModelFile) -> None:
        """Take the weights of a model file, or of several whose outputs are to be averaged."""
        files, networks = sorted(model_file.members, key=lambda file: file.sha256), []  # in any order, alike
        for file in files:
            file.load(self.model)
            networks.append(self.runtime.frozen(self.model.network))
        self._networks, self.records = networks, [file.validation for file in files]
        self.cohort = merged([file.record["training"]["cohort"] for file in files])
        self.origin = {
            "bundle": self.model.bundle,
            "task": model_file.record["training"].get("task"),
            "recipe": model_file.recipe,
            "parents": [file.record["training"].get("parent") for file in files],
            "model_sha256": " + ".join(file.sha256 for file in files),
        }

    def refresh(self, cohort: Profile) -> None:
        """Take the weights that the model's network has now, which it learnt from ``cohort``."""
        self.cohort = cohort
        self._networks, self.records = [self.runtime.frozen(self.model.network)], [Record()]

    def __call__(self, case: Data) -> Data:
        """Give a surveyed case its ``sct`` in int16 HU, its ``restoration`` and its ``expected_mae_hu``.

        The sCT is stored as the MR is, on its grid plus whole voxels at the back. So is each other of the
        ``IMAGES`` that the result has.
        """
        if missing := [name for name in self.model.inputs if name not in case]:
            raise InputError(f"this model needs a {missing[0]}")
        # These alone, since a case that is being scored holds the truth too.
        inputs: Data = {name: case[name] for name in self.model.inputs}
        inputs["channels"] = channels_of(self.model.inputs)
        seen = self.model.grid.seen(Axial.of(case["mr"]))
        slices, rows, columns = seen.shape
        roomy = (slices, rows + int(self.model.grid.room_behind_mm / seen.spacing_mm[1]), columns)

        result = inputs | {key: case[key] for key in SURVEY} | self._on_grid(inputs, seen.affine, roomy)
        result |= {"restoration": Restoration(), "has_error_map": "expected_error" in result}
        result |= {"name": case.get("name"), "restores_neck": self.restores_neck}
        result["head_shape"] = self.cohort.get("head_shape")
        for step in self.postprocessing:
            result = step(result)
        sct = Axial.of(result["sct"])
        if sct.shape != roomy or not np.allclose(sct.affine, seen.affine, atol=1e-3):
            raise InputError("a step of postprocessing has moved the sct off the MR's grid")
        if sct.voxels.dtype != np.int16:
            hu = sct.voxels.round().clip(AIR_HU, MAX_HU).astype(np.int16)
            result["sct"] = Axial(hu, sct.affine).image()
        result = with_expected_error(result, self.records)
        facts = {key: result[key] for key in ("restoration", "has_error_map", "expected_mae_hu")}
        facts |= {"cohort": self.cohort, "records": self.records}
        return case | facts | _stored_as(case["mr"], result, seen_rows=rows)

    def _on_grid(self, inputs: Data, affine: np.ndarray, shape: Sequence[int]) -> Data:
        output, maps = self._outputs(inputs)
        hu = np.empty((1, *shape), np.int16)
        for some, slab in slabs(output, affine, shape, reach=_REACH):
            hu[some] = self.model.ct_scale.to_hu(slab).round_().numpy()
        images = {"sct": hu} | {name: np.empty_like(hu) for name in maps}
        for name, image in maps.items():
            step = max(1, int(_MAP_MM / image.spacing_mm[1]))
            coarse = Axial(image.voxels[..., ::step, ::step], image.affine * [1, step, step, 1])
            for some, slab in slabs(coarse, affine, shape, reach=_REACH):
                images[name][some] = slab.round_().clamp_(max=MAX_HU - AIR_HU).numpy()
        return {name: Axial(voxels, affine).image() for name, voxels in images.items()}

    def _outputs(self, inputs: Data) -> tuple[Axial, dict[str, Axial]]:
        """The networks' mean output on their own grid, and there their maps in HU."""
        if not self._networks:
            raise RuntimeError("the model's weights have not been loaded")
        data = Compose(steps_of(self.model.preprocessing))(self.model.grid(inputs))
        seen, scale = NetworkInput.of(data, self.model.inputs, self.model.patches), self.model.ct_scale
        if "contour" in inputs:
            _check_contour(Axial.of(data["contour"]).voxels[0], seen.body.voxels[0])

        learnt = self.cohort.get("planes", {})
        own, *others = planes_of(seen.body)
        planes = [own, *(plane for plane in others if plane in learnt)]
        ensemble = Ensemble(scale, by_probability=self.model.levels is not None)
        for network, record in zip(self._networks, self.records, strict=True):
            run = partial(_with_error_in_hu, network, scale.channels, record.calibration)
            output = across_planes(seen, planes, partial(self.inferer, network=run))
            ensemble.add(output[: scale.channels], output[scale.channels :])
        output, maps = ensemble.result()
        return Axial(output.numpy(), seen.body.affine), {
            name: Axial(image.numpy(), seen.body.affine) for name, image in maps.items()
        }


def _stored_as(mr: MetaTensor, result: Data, *, seen_rows: int) -> Data:
    """The result's images in the MR's axis order, with as many rows more as were restored."""
    sct, rows = Axial.of(result["sct"]), seen_rows
    if len(behind := np.flatnonzero((sct.voxels[0, :, rows:] > TISSUE_ABOVE_HU).any(axis=(0, 2)))):
        rows += behind[-1] + 1 + int(np.ceil(_AIR_BEHIND_MM / sct.spacing_mm[1]))
    shape = (1, sct.shape[0], max(rows, Axial.of(mr).shape[1]), sct.shape[2])
    kept, images = np.s_[:, :, : min(rows, sct.shape[1])], {}
    for name in IMAGES.keys() & result.keys():
        voxels = Axial.of(result[name]).voxels
        final = np.full(shape, IMAGES[name], voxels.dtype)
        final[kept] = voxels[kept]
        images[name] = Axial(final, sct.affine).image(order_of=mr)
    return images


def _with_error_in_hu(
    network: Callable[[Tensor], Tensor], channels: int, calibration: float, batch: Tensor
) -> Tensor:
    """Before patches and mirror images are averaged, which a logarithm would bias."""
    output = network(batch)
    with torch.inference_mode():
        output[:, channels:].clamp_(max=8).exp_().mul_(calibration * ERROR_UNIT_HU)
    return output


def _check_contour(contour: np.ndarray, body: np.ndarray) -> None:
    share = np.count_nonzero(contour & body) / np.count_nonzero(body) if body.any() else 1
    if share < 0.8:
        raise InputError(f"its contour holds only {share:.0%} of the body in its MR; align it with the MR")
