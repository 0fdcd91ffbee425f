"""Running standardisation that a bad sensor cannot wreck. It needs only numpy, and numba compiles it."""

import math

import numpy as np

from corrfl_stream.arrays import Floats, Weights

MEMORY = 7 * 1440.0
"""Values remembered, about a week's: a new season or a new calibration becomes normal."""
OUTLIER = 50.0
"""Deviations. A value further out moves the moments only as if it lay here."""
SOFTEN = 2.0
"""Deviations. Beyond this an input grows like its square root."""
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
    """Learn from the values, and write them to `inputs` in deviations, with zero for the unknown.

    The loop has choices but no jumps, so that it compiles to vector instructions.
    """
    for c in range(moments.shape[1]):
        value, count, mean, before = (
            moments[VALUE, c],
            moments[COUNT, c],
            moments[MEAN, c],
            moments[VARIANCE, c],
        )
        known = not math.isnan(value)
        count = min(count + known, MEMORY)
        share = 1 / count if known else 0.0
        limit = OUTLIER * math.sqrt(before) if before > VARIANCE_FLOOR else math.inf
        away = min(max(value - mean, -limit), limit) if known else 0.0
        moved = share * away * moments[CENTRED, c]
        variance = max(before + share * (away * (away - moved) - before), VARIANCE_FLOOR)
        moments[COUNT, c], moments[MEAN, c], moments[VARIANCE, c] = count, mean + moved, variance
        away -= moved
        scaled = away / math.sqrt(variance + abs(away) * math.sqrt(variance) / SOFTEN)
        inputs[c] = moments[GAIN, c] * min(max(scaled, -CLIP), CLIP)
