from dataclasses import dataclass

from torch import Tensor

from custom_transforms.base import Data, KeyedTransform, Keys, require_number
from custom_transforms.geometry.axial import AIR_HU, MAX_HU


@dataclass(kw_only=True, eq=False)
class ScaleHUd(KeyedTransform):
    """Map [−1024, 3071] HU to [0, ``top``] for a network to learn; ``to_hu`` maps its output back.

    >>> ScaleHUd(top=2).to_hu(Tensor([[0, 1, 5]])).tolist()
    [[-1024.0, 1023.5, 3071.0]]
    """

    keys: Keys = ("ct",)
    top: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("top", self.top, low=1e-3)

    def __call__(self, data: Data) -> Data:
        data = dict(data)
        for key in self.key_iterator(data):
            data[key] = (data[key].clamp(AIR_HU, MAX_HU) - AIR_HU) * (self.top / (MAX_HU - AIR_HU))
        return data

    def to_hu(self, output: Tensor) -> Tensor:
        return (output.float() * ((MAX_HU - AIR_HU) / self.top)).add_(AIR_HU).clamp_(AIR_HU, MAX_HU)

    @property
    def channels(self) -> int:
        return 1

    def error_hu(self, output: Tensor, target: Tensor) -> Tensor:
        """How wrong each voxel of a batch is."""
        return (self.to_hu(output) - self.to_hu(target)).abs_()

    def picture(self, batch: Tensor) -> Tensor:
        """A batch of targets or outputs as the image that a discriminator judges, which it already is."""
        return batch
