"""From stamped readings to one reading a minute."""

import numpy as np
from numpy.typing import NDArray

from corrfl_producers.room import Series


def nearest_minute(seconds: NDArray[np.int64]) -> NDArray[np.int64]:
    return (seconds + 30) // 60


def usual_interval_min(minutes: NDArray[np.int64]) -> int:
    return int(np.quantile(np.diff(minutes), 0.5, method="lower")) if len(minutes) > 1 else 1


def to_series(name: str, seconds: NDArray[np.int64], channels: dict[str, NDArray[np.float64]]) -> Series:
    """Keep each minute's first reading. `seconds` is (n,) and sorted; each channel is (n,)."""
    minutes = nearest_minute(seconds)
    first = np.diff(minutes, prepend=minutes[0] - 1) > 0
    names = tuple(sorted(channels))
    values = np.column_stack([channels[channel][first] for channel in names])
    return Series(name, names, minutes[first], values, usual_interval_min(minutes[first]))
