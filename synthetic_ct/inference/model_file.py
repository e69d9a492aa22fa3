"""``model.pt``: a state dict, with the rest of the ``Model`` as plain values in its ``_metadata``.

That is the one form that both ``monai.bundle.load`` and ``ckpt_export`` read correctly. A component is
stored as its name and its constructor's arguments, and only the names in ``_OURS`` are ever built from a
file, so loading runs no code of the file's choosing.
"""

import hashlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

import custom_networks
import custom_transforms
from synthetic_ct import __version__
from synthetic_ct.data import Patches
from synthetic_ct.errors import InputError, one_line
from synthetic_ct.inference.model import Model
from synthetic_ct.io import replacing

FORMAT_VERSION = 1
_KEY = "synthetic_ct"
_OURS: dict[str, type] = {
    name: getattr(package, name)
    for package in (custom_networks, custom_transforms)
    for name in package.__all__
} | {"Patches": Patches}


class ModelFile:
    """A model file, which need not exist until it is loaded. Of several, it is the first of ``members``."""

    def __init__(self, path: str | Path | Sequence[str | Path]) -> None:
        paths = list(path) if isinstance(path, list | tuple) else [path]
        if not paths or not all(isinstance(each, str | Path) for each in paths):
            raise InputError(f"checkpoint must be the path of a model file, or a list of them, not {path!r}")
        self.path = Path(paths[0]).expanduser()  # type: ignore[arg-type]
        self._others = [ModelFile(each) for each in paths[1:]]

    @property
    def members(self) -> list["ModelFile"]:
        return [self, *self._others]

    def save(self, model: Model, *, training: Mapping[str, Any]) -> None:
        weights = model.network.state_dict()
        for name, tensor in weights.items():
            weights[name] = tensor.cpu().contiguous()
        weights._metadata[_KEY] = {  # type: ignore[attr-defined]
            "format_version": FORMAT_VERSION,
            "written_by": __version__,
            "model": _describe_model(model),
            "training": dict(training),
        }
        with replacing(self.path.parent, durable=True) as folder:
            torch.save(weights, folder / self.path.name)

    def part(self, name: str, default: Callable[[], Any] | None = None) -> Any:
        """Build one field of the stored ``Model``. A network comes without its weights."""
        if not self.path.is_file():  # MONAI's checks build a config that has no weights yet
            return default() if default else None
        description = self.record["model"][name]
        try:
            return _build(description)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"the {name} in {self.path} cannot be built: {one_line(error)}") from error

    def model(self, bundle: str, network: torch.nn.Module, preprocessing: Sequence[Any]) -> Model:
        """The stored model round the two parts that a config may declare itself, as yet without weights."""
        parts = {name: self.part(name) for name in ("grid", "patches", "ct_scale", "with_contour")}
        return Model(bundle=bundle, network=network, preprocessing=preprocessing, **parts)

    def load(self, model: Model) -> None:
        """Give ``model`` the stored weights, if it is in every part the model that was stored."""
        for name, ours in _describe_model(model).items():
            if ours != (stored := _with_defaults(self.record["model"][name])):
                raise InputError(f"{self.path} was trained with the {name} {stored}, not {ours}")
        self.load_weights(model.network)

    def load_weights(self, network: torch.nn.Module) -> None:
        try:
            network.load_state_dict(self._weights, strict=True)
        except RuntimeError as error:
            raise InputError(f"{self.path} does not fit this network: {one_line(error)[:300]}") from error

    def sha256(self) -> str:
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    @cached_property
    def record(self) -> dict[str, Any]:
        record = getattr(self._weights, "_metadata", {}).get(_KEY)
        if not isinstance(record, dict):
            raise InputError(f"{self.path} is not a synthetic-ct model: it holds no training settings")
        if record.get("format_version") != FORMAT_VERSION:
            raise InputError(
                f"{self.path} has format version {record.get('format_version')}, and this release reads "
                f"version {FORMAT_VERSION}; upgrade synthetic-ct"
            )
        return record

    @cached_property
    def _weights(self) -> Any:
        if not self.path.is_file():
            hint = "is a folder; name the model.pt in it" if self.path.is_dir() else "does not exist"
            raise InputError(f"checkpoint {self.path} {hint}")
        try:
            return torch.load(self.path, map_location="cpu", weights_only=True)
        except Exception as error:  # a damaged file fails in many ways
            raise InputError(f"checkpoint {self.path} is damaged, or holds more than weights") from error


def _describe_model(model: Model) -> dict[str, Any]:
    return {field.name: _describe(getattr(model, field.name)) for field in fields(model)}


def _describe(value: Any) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple):
        return [_describe(item) for item in value]
    kind = type(value)
    if _OURS.get(kind.__name__) is not kind:
        return {"name": f"{kind.__module__}.{kind.__qualname__}"}
    arguments = {name: _describe(getattr(value, name)) for name in inspect.signature(kind).parameters}
    return {"name": kind.__name__, "arguments": arguments}


def _with_defaults(description: Any) -> Any:
    """Fill in the arguments that a component has gained since the description was stored."""
    if isinstance(description, list):
        return [_with_defaults(item) for item in description]
    if not isinstance(description, dict) or description["name"] not in _OURS:
        return description
    arguments = inspect.signature(_OURS[description["name"]]).bind(**description["arguments"])
    arguments.apply_defaults()
    return description | {
        "arguments": {name: _describe(value) for name, value in arguments.arguments.items()}
    }


def _build(description: Any) -> Any:
    if isinstance(description, list):
        return [_build(item) for item in description]
    if not isinstance(description, dict):
        return description
    if description["name"] not in _OURS:
        raise ValueError(f"{description['name']} is not part of synthetic-ct, so declare it in an overlay")
    return _OURS[description["name"]](**description["arguments"])
