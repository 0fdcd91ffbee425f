"""Standardises a node's inputs by their running mean and variance, which a bad sensor cannot wreck."""

import numpy as np

from corrfl_stream.arrays import Floats, Weights
from corrfl_stream.learning.forecast.vectors import choose, every

MEMORY = 7 * 1440.0
"""About a week's values are remembered, so that a new season or a new calibration becomes normal."""
OUTLIER = 50.0
"""A value more standard deviations out than this moves the moments only as if it lay here."""
SOFTEN = 2.0
"""Beyond this many standard deviations, an input grows only like its square root."""
CLIP = 6.0
VARIANCE_FLOOR = 1e-12

# Rows of the moments. The caller writes each minute's values, NaN where unknown, into VALUE.
VALUE, CENTRED, GAIN, COUNT, MEAN, VARIANCE = range(6)


def start(centred: list[bool], gains: list[float]) -> Floats:
    """The moments, (6, columns). A column that is not centred keeps zero as zero."""
    moments = np.zeros((6, len(centred)))
    moments[CENTRED], moments[GAIN] = centred, gains
    return moments


def scale(moments: Floats, inputs: Weights) -> None:
    """Learn from the values, and write them to `inputs` in standard deviations, with zero for the unknown."""
    for c in every(moments.shape[1]):
        value, mean, before = moments[VALUE, c], moments[MEAN, c], moments[VARIANCE, c]
        known = ~np.isnan(value)
        count = np.minimum(moments[COUNT, c] + known, MEMORY)
        share = choose(known, 1 / np.maximum(count, 1.0), 0.0)
        limit = choose(before > VARIANCE_FLOOR, OUTLIER * np.sqrt(before), np.inf)
        away = choose(known, np.minimum(np.maximum(value - mean, -limit), limit), 0.0)
        moved = share * away * moments[CENTRED, c]
        variance = np.maximum(before + share * (away * (away - moved) - before), VARIANCE_FLOOR)
        moments[COUNT, c], moments[MEAN, c], moments[VARIANCE, c] = count, mean + moved, variance
        away -= moved
        scaled = away / np.sqrt(variance + abs(away) * np.sqrt(variance) / SOFTEN)
        inputs[c] = moments[GAIN, c] * np.minimum(np.maximum(scaled, -CLIP), CLIP)
