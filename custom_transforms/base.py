from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from monai.transforms import MapTransform

#: One case on its way through a chain of transforms: its images by name, and what is known about them.
#: ``channels`` names more MR images on the grid of ``mr``: with ["fat"], the case has an ``mr_fat``.
#: ``keep_3d`` asks random transforms to treat all slices alike, so that the volume stays one piece.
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

    def keys_and_channels(self, data: Data) -> Iterator[Any]:
        """Each key once, an MR's followed by those of its channels, which must go wherever it goes."""
        yield from dict.fromkeys(
            each for key in self.key_iterator(data) for each in (key, *channel_keys(data, key))
        )


def channel_keys(data: Data, key: Any = "mr") -> list[str]:
    return [name for channel in data.get("channels", ()) if (name := f"{key}_{channel}") in data]


def steps_of(nested: Any) -> list[Any]:
    """A config's list of steps, made flat. MONAI leaves None where one is disabled."""
    if isinstance(nested, list | tuple):
        return [step for each in nested for step in steps_of(each)]
    return [] if nested is None else [nested]


def require_number(name: str, value: Any, *, low: float, high: float = float("inf")) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not low <= value <= high:
        bounds = f"of at least {low:g}" if high == float("inf") else f"from {low:g} to {high:g}"
        raise ValueError(f"{name} must be a number {bounds}, not {value!r}")
