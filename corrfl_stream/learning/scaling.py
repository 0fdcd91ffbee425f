"""Running standardisation that a bad sensor cannot wreck. It needs only numpy, and numba compiles it."""

import math

import numpy as np

from corrfl_stream.learning.arrays import Floats

MEMORY = 7 * 1440
"""Values remembered, about a week's: a new season or a new calibration becomes normal."""
OUTLIER = 50.0
"""Deviations. A value further out moves the moments only as if it lay here."""
SOFTEN = 2.0
"""Deviations. Beyond this an input grows like its square root."""
CLIP = 6.0
DEVIATION_FLOOR = 1e-6

COUNT, MEAN, VARIANCE = range(3)


def start(columns: int) -> Floats:
    """The moments, (columns, 3)."""
    return np.zeros((columns, 3))


def level(value: float, column: int, moments: Floats) -> float:
    """Learn from a value and return it in deviations from its mean; zero if it is unknown."""
    return _scale(value, column, moments, True)


def change(value: float, column: int, moments: Floats) -> float:
    """The same for a difference, which is not centred: no change stays zero."""
    return _scale(value, column, moments, False)


def _scale(value: float, column: int, moments: Floats, centre: bool) -> float:
    if math.isnan(value):
        return 0.0
    count, mean, variance = moments[column, COUNT], moments[column, MEAN], moments[column, VARIANCE]
    count = min(count + 1, MEMORY)
    share = 1 / count
    away = value - mean
    if variance > DEVIATION_FLOOR**2 and away * away > OUTLIER**2 * variance:
        away = math.copysign(OUTLIER * math.sqrt(variance), away)
    moved = share * away if centre else 0.0
    variance = max(variance + share * (away * (away - moved) - variance), DEVIATION_FLOOR**2)
    moments[column, COUNT], moments[column, MEAN], moments[column, VARIANCE] = count, mean + moved, variance
    away -= moved
    scaled = away / math.sqrt(variance + abs(away) * math.sqrt(variance) / SOFTEN)
    return float(min(max(scaled, -CLIP), CLIP))
