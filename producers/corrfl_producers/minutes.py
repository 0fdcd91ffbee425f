"""Turning readings with stamps in seconds into at most one reading a minute."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corrfl_producers.room import Series
from corrfl_schemas.sensing import usual_interval_min

Minutely = tuple[NDArray[np.int64], NDArray[np.float64]]
"""One channel's (n,) minutes, strictly rising, and its (n,) values."""


class Samples(NamedTuple):
    """One channel, in the order of time."""

    seconds: NDArray[np.int64]
    values: NDArray[np.float64]
    """NaN where there is no reading."""

    @property
    def taken(self) -> "Samples":
        """The same samples without the rows that have no reading."""
        taken = ~np.isnan(self.values)
        return Samples(self.seconds[taken], self.values[taken])


def nearest_minute(seconds: NDArray[np.int64]) -> NDArray[np.int64]:
    return (seconds + 30) // 60


def first_of_each_minute(readings: Samples) -> Minutely:
    seconds, values = readings.taken
    minutes = nearest_minute(seconds)
    first = np.diff(minutes, prepend=minutes[:1] - 1) > 0
    return minutes[first], values[first]


def join_channels(name: str, channels: dict[str, Minutely]) -> Series:
    names = tuple(sorted(channels))
    clocks = [channels[channel][0] for channel in names]
    in_step = all(np.array_equal(clock, clocks[0]) for clock in clocks[1:])
    minutes = clocks[0] if in_step else np.unique(np.concatenate(clocks))
    values = np.full((len(minutes), len(names)), np.nan)
    for column, channel in enumerate(names):
        own_minutes, own_values = channels[channel]
        values[slice(None) if in_step else minutes.searchsorted(own_minutes), column] = own_values
    interval_min = min(map(usual_interval_min, clocks[:1] if in_step else clocks))
    return Series(name, names, minutes, values, interval_min)


def to_series(name: str, seconds: NDArray[np.int64], channels: dict[str, NDArray[np.float64]]) -> Series:
    """Make a node from channels that share their (n,) sorted stamps."""
    return join_channels(name, {c: first_of_each_minute(Samples(seconds, v)) for c, v in channels.items()})
