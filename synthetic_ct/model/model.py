from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Protocol

from monai.transforms import Compose
from torch import Tensor, nn

from custom_transforms import AxialGridd, SimplifyCTd
from custom_transforms.base import Data, steps_of
from custom_transforms.mr_window import MRWindow
from synthetic_ct.data import Patches
from synthetic_ct.data.roles import channels_of
from synthetic_ct.errors import InputError
from synthetic_ct.model.description import describe

ERROR_UNIT_HU = 100.0


class CTScale(Protocol):
    """How a network represents a CT. Zero in every channel is air.

    A network that gives one more than its ``channels`` gives an error map: log(error / ``ERROR_UNIT_HU``).
    """

    @property
    def channels(self) -> int: ...

    def error_hu(self, output: Tensor, target: Tensor) -> Tensor: ...

    def __call__(self, data: Data) -> Data: ...

    def to_hu(self, output: Tensor) -> Tensor: ...

    def picture(self, batch: Tensor) -> Tensor: ...


@dataclass(kw_only=True)
class Model:
    """A generator with all that was chosen round it at training, and must be the same at inference."""

    bundle: str
    network: nn.Module
    grid: AxialGridd
    preprocessing: Sequence[Callable[[Data], Data]]
    patches: Patches
    ct_scale: CTScale
    inputs: Sequence[str] = ("mr",)  # the roles of the images that it sees

    def __post_init__(self) -> None:
        steps = steps_of(self.preprocessing)
        for name in (f"mr_{channel}" for channel in channels_of(self.inputs)):
            if not any(
                isinstance(step, MRWindow | Compose) or name in getattr(step, "keys", [name])
                for step in steps
            ):
                raise InputError(f"no step of preprocessing scales {name}; give one that has it in its keys")
        # Now, while the config that declared the parts can still be asked for their arguments.
        self.description = {field.name: describe(getattr(self, field.name)) for field in fields(self)}

    @property
    def levels(self) -> SimplifyCTd | None:
        return self.ct_scale if isinstance(self.ct_scale, SimplifyCTd) else None
