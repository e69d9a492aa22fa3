"""A model's parts as plain values: the name of each, and the arguments that it was made with.

Only the names in ``_OURS`` are ever built from a description, so a file runs no code of its choosing.
Anyone else's part is declared in the config, and its description is only compared.
"""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import suppress
from enum import Enum
from functools import partial
from pathlib import PurePath
from typing import Any

import numpy as np
import torch

import custom_networks
import custom_transforms
from synthetic_ct import workflow
from synthetic_ct.data import Patches

_OURS: dict[str, type] = {
    name: getattr(package, name)
    for package in (custom_networks, custom_transforms)
    for name in package.__all__
} | {"Patches": Patches}


def describe(value: Any) -> Any:
    """
    >>> describe(custom_transforms.ScaleHUd(top=2))
    {'name': 'ScaleHUd', 'arguments': {'keys': ['ct'], 'allow_missing_keys': False, 'top': 2}}
    """
    if isinstance(value, Enum):
        return describe(value.value)
    if isinstance(value, np.ndarray | np.generic | torch.Tensor):
        return value.tolist()
    if isinstance(value, str | PurePath):  # a folder may name a person, and differs between machines
        return PurePath(value).name if PurePath(value).is_absolute() else str(value)
    if isinstance(value, torch.dtype | np.dtype):
        return str(value)
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if isinstance(value, Mapping):
        return _part("dict", value)
    if isinstance(value, partial):
        return _part(_name(value.func), dict(enumerate(value.args)) | value.keywords)
    kind = type(value)
    if _OURS.get(kind.__name__) is kind:
        return _part(
            kind.__name__, {name: getattr(value, name) for name in inspect.signature(kind).parameters}
        )
    is_code = inspect.isclass(value) or inspect.isroutine(value)
    name = _name(value if is_code else kind)
    if (declared := workflow.declaration(value)) is None:
        return _part(name, {}) if is_code else {"name": name}
    expression, arguments = declared
    if expression:
        return _part(name, {"expression": expression, **arguments})
    defaults = {key: describe(default) for key, default in _defaults(kind).items() if key not in arguments}
    return _part(name, arguments) | {"defaults": defaults}


def build(description: Any) -> Any:
    if isinstance(description, list):
        return [build(item) for item in description]
    if not isinstance(description, dict):
        return description
    if description["name"] not in _OURS:
        raise ValueError(f"{description['name']} is not part of synthetic-ct, so declare it in an overlay")
    return _OURS[description["name"]](**description["arguments"])


def differences(stored: Any, present: Any, where: str) -> Iterator[str]:
    """Each way in which two descriptions differ. An argument that one lacks must be at its default.

    >>> list(differences(*(describe(custom_transforms.ScaleHUd(top=top)) for top in (1, 2)), "ct_scale"))
    ["ct_scale ScaleHUd's top 1, not 2"]
    """
    if isinstance(stored, list) and isinstance(present, list) and _names(stored) == _names(present):
        for before, now in zip(stored, present, strict=True):
            yield from differences(before, now, where)
    elif _names(stored) != _names(present):
        yield f"{where} {_names(stored)}, not {_names(present)}"
    elif isinstance(stored, dict) and "arguments" in stored and "arguments" in present:
        name = stored["name"]
        ours = (
            {key: describe(value) for key, value in _defaults(_OURS[name]).items()} if name in _OURS else {}
        )
        now = present.get("defaults", {}) | present["arguments"]
        before = ours | present.get("defaults", {}) | stored.get("defaults", {}) | stored["arguments"]
        for key in dict.fromkeys([*stored["arguments"], *now]):
            place = f"{where} {name.rpartition('.')[2]}'s {key}"
            yield from differences(before.get(key, "unset"), now.get(key, "unset"), place)


def lacks_arguments(description: Any) -> bool:
    """Whether a part is known by its name alone, as in format 1, or if no config declared it."""
    if isinstance(description, list):
        return any(map(lacks_arguments, description))
    return isinstance(description, dict) and "arguments" not in description


def _part(name: str, arguments: Mapping[Any, Any]) -> dict[str, Any]:
    return {"name": name, "arguments": {str(key): describe(value) for key, value in arguments.items()}}


def _name(code: Any) -> str:
    return f"{code.__module__}.{code.__qualname__}"


def _names(description: Any) -> Any:
    if isinstance(description, list):
        return [_names(item) for item in description]
    return description["name"] if isinstance(description, dict) else description


def _defaults(kind: type) -> dict[str, Any]:
    with suppress(ValueError):  # a compiled class has no signature
        parameters = inspect.signature(kind).parameters.values()
        return {each.name: each.default for each in parameters if each.default is not each.empty}
    return {}
