"""One forecast for the room, from those of the groups that are up."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from corrfl_stream.learning.arrays import Floats
from corrfl_stream.learning.recipe import Recipe


@dataclass
class Ensemble:
    horizon_min: int

    @classmethod
    def start(cls, recipe: Recipe) -> "Ensemble":
        return cls(recipe.horizon_min)

    def advance(self, start: int, forecasts: Mapping[str, Floats], labels: Floats) -> Floats:
        """The room's forecast (m,) at each of m minutes from `start`; NaN where no group is up."""
        total, count = np.zeros(len(labels)), np.zeros(len(labels))
        for group in sorted(forecasts):
            up = np.isfinite(forecasts[group])
            total += np.where(up, forecasts[group], 0)
            count += up
        return total / np.where(count > 0, count, np.nan)
