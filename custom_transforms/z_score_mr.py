from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from custom_transforms.mr_body import spike_level
from custom_transforms.mr_window import MRWindow


@dataclass(kw_only=True, eq=False)
class ZScoreMRd(MRWindow):
    """Z-score within ``<key>_body``, and map ``z_range`` to [0, ``top``].

    The first key gives the statistics for all, so a complete MR can be scaled as its truncated form is.

    >>> import torch; from monai.data import MetaTensor
    >>> mr = MetaTensor(torch.tensor([7.0, 10, 30]).view(1, 3, 1, 1))
    >>> ZScoreMRd(z_range=(-2, 2))({"mr": mr, "mr_body": mr > 8})["mr"].flatten().tolist()
    [0.0, 0.25, 0.75]
    """

    z_range: Sequence[float] = (-3.0, 5.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if np.shape(self.z_range) != (2,) or not self.z_range[0] < self.z_range[1]:
            raise ValueError(f"z_range must be a range such as [-3, 5], not {self.z_range!r}")

    def window(self, signal: np.ndarray) -> tuple[float, float]:
        signal = signal.clip(max=spike_level(signal))
        mean, deviation = float(signal.mean()), float(signal.std())
        return mean + self.z_range[0] * deviation, mean + self.z_range[1] * deviation

    def window_in_words(self) -> str:
        return f"the body's z-scores from {self.z_range[0]:g} to {self.z_range[1]:g}"
