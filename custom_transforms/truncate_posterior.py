from dataclasses import dataclass

from custom_transforms.base import Data, require_number
from custom_transforms.truncation import Truncation


@dataclass(kw_only=True, eq=False)
class TruncatePosteriord(Truncation):
    """Zero the back ``depth_mm`` of the head, and add a mask of all that lies behind the cut.

    The depth counts from the head's most posterior point in ``body_key``, as a scanner cuts, or with
    ``per_slice`` from each slice's own. Slices below ``head_above_mm`` (see ``FindHeadd``) stay whole.

    >>> import torch; from monai.data import MetaTensor
    >>> head = MetaTensor(torch.ones(1, 1, 8, 1))  # RAS, so the back comes first
    >>> TruncatePosteriord(depth_mm=3)({"mr": head, "body": head})["mr"].flatten().tolist()
    [0.0, 0.0, 0.0, 1.0, 1.0, 1.0, 1.0, 1.0]
    """

    depth_mm: float
    per_slice: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("depth_mm", self.depth_mm, low=0, high=100)

    def __call__(self, data: Data) -> Data:
        return self._cut(data, self.depth_mm, per_slice=self.per_slice)
