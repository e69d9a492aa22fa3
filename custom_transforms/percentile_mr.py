from dataclasses import dataclass

import numpy as np

from custom_transforms.base import require_number
from custom_transforms.mr_window import MRWindow


@dataclass(kw_only=True, eq=False)
class PercentileMRd(MRWindow):
    """Map 0 to 0 and a percentile of ``<key>_body`` to ``top``."""

    percentile: float = 99.5

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("percentile", self.percentile, low=50, high=100)

    def window(self, signal: np.ndarray) -> tuple[float, float]:
        return 0.0, float(np.percentile(signal, self.percentile))

    def window_in_words(self) -> str:
        return f"0 to the body's percentile {self.percentile:g}"
