from dataclasses import dataclass
from typing import Any

from monai.transforms import MapTransform

#: One case on its way through a chain of transforms.
Data = dict[Any, Any]
#: One key, or a sequence of them.
Keys = Any


@dataclass(kw_only=True, eq=False)
class KeyedTransform(MapTransform):
    """A MONAI dictionary transform whose settings are its dataclass fields, so a model file can hold them."""

    keys: Keys
    allow_missing_keys: bool = False

    def __post_init__(self) -> None:
        MapTransform.__init__(self, self.keys, self.allow_missing_keys)


def require_number(name: str, value: Any, *, low: float, high: float = float("inf")) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not low <= value <= high:
        bounds = f"of at least {low:g}" if high == float("inf") else f"from {low:g} to {high:g}"
        raise ValueError(f"{name} must be a number {bounds}, not {value!r}")
