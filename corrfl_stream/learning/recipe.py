"""The choices that every learner in a room must share."""

from dataclasses import dataclass
from typing import Literal

BATCH = 8
"""The number of samples in a training batch."""
UNITS = 16
"""The number of the forecaster's hidden units, and so the width of a row of weights."""

PresetName = Literal["default", "paper"]


@dataclass(frozen=True)
class Recipe:
    preset: PresetName = "default"
    method: Literal["blend", "corrfl"] = "blend"
    mdf: int = 5
    horizon_min: int = 5
    cycle_min: int = 360
    warmup_min: int = 1440
    seed: int = 0

    @property
    def step_min(self) -> int:
        """Minutes between dispatches. Step k falls at minute k × step_min since 1970."""
        return BATCH * self.mdf

    @property
    def cycle_steps(self) -> int:
        return max(1, round(self.cycle_min / self.step_min))
