"""The median of all earlier values, in bounded memory. It needs only numpy, and numba compiles it.

It is exact up to SIZE values. After that it is the median of an evenly spaced sample of the whole past.
"""

import numpy as np

from corrfl_stream.arrays import Floats

SIZE = 256


def start(signals: int) -> Floats:
    """One sample a signal, (signals, SIZE)."""
    return np.zeros((signals, SIZE))


def keep(sample: Floats, seen: int, value: float) -> None:
    """Add the value that follows `seen` others. A full sample is thinned by half."""
    stride = _stride(seen + 1)
    if seen % stride == 0:
        if stride > _stride(seen):
            for i in range(SIZE // 2):
                sample[i] = sample[2 * i]
        sample[seen // stride] = value


def median(sample: Floats, seen: int) -> float:
    """The smallest value kept that more than half of them do not exceed."""
    kept = (seen - 1) // _stride(seen) + 1
    # Narrowing by rank needs no sort, which would take numba longer to compile than all the rest.
    below, above = -np.inf, np.inf
    for i in range(kept):
        if below < sample[i] < above:
            rank = 0
            for j in range(kept):
                rank += sample[j] <= sample[i]
            if 2 * rank > kept:
                above = sample[i]
            else:
                below = sample[i]
    return float(above)


def _stride(seen: int) -> int:
    stride = 1
    while seen > stride * SIZE:
        stride *= 2
    return stride
