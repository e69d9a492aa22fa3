"""How a model did on the patients that it was validated on."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

#: For a model that was never set beside water, which scores less than this in any body.
_WORST_WATER_HU = 250.0


@dataclass(frozen=True)
class Record:
    mae_hu: float = math.nan
    water_mae_hu: float = _WORST_WATER_HU  # of the body as water, or for six levels as soft tissue
    expected_mae_hu: float = math.nan  # by its own error map, before that is calibrated

    @classmethod
    def of(cls, scores: Mapping[str, float] | None) -> "Record":
        return cls(**{name: value for name, value in (scores or {}).items() if name in cls.__annotations__})

    @property
    def is_validated(self) -> bool:
        return math.isfinite(self.mae_hu)

    @property
    def calibration(self) -> float:
        """What makes its error map right on average."""
        return ratio if math.isfinite(ratio := self.mae_hu / max(self.expected_mae_hu, 1e-6)) else 1.0

    def failing(self) -> str | None:
        """Why the model is of no use, if it is not."""
        if self.mae_hu >= self.water_mae_hu:
            water = f"{self.water_mae_hu:.0f} HU" if self.water_mae_hu != _WORST_WATER_HU else "less"
            return (
                f"the model did not beat water on its validation patients: its MAE was {self.mae_hu:.0f} HU, "
                f"and water scores {water}"
            )
        return None
