"""Devices' readings in the columns that the controller takes."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np

from corrfl_producers.vocabulary.headings import read_heading
from corrfl_stream.air.estimate.cues import CHANNELS
from corrfl_stream.arrays import Floats

Values = Mapping[str, float]
"""One device's values in one minute, by channel."""


@lru_cache(maxsize=1024)
def _places(channels: tuple[str, ...]) -> tuple[list[int], list[int]]:
    """The source and the destination column of each channel that is one of CHANNELS.

    A sender may say `motion` or `lux`. A name that is ours already comes first.
    """
    ours = {read_heading(name).channel: place for place, name in enumerate(channels)}
    ours.pop("co2", None)
    ours |= {name: place for place, name in enumerate(channels)}
    used = [name for name in CHANNELS if name in ours]
    return [ours[name] for name in used], [CHANNELS.index(name) for name in used]


def in_channels(channels: tuple[str, ...], values: Floats) -> Floats:
    """Turn (minutes, channels) values into (minutes, CHANNELS)."""
    theirs, ours = _places(channels)
    rows = np.full((len(values), len(CHANNELS)), np.nan)
    rows[:, ours] = values[:, theirs]
    return rows


def device_rows(run: Sequence[Mapping[str, Values]]) -> dict[str, Floats]:
    """Turn each minute's values by device into each device's (minutes, CHANNELS)."""
    devices = {device: np.full((len(run), len(CHANNELS)), np.nan) for device in set().union(*run)}
    for row, minute in enumerate(run):
        for device, values in minute.items():
            numbers, rows = list(values.values()), devices[device]
            for theirs, ours in zip(*_places(tuple(values)), strict=True):
                rows[row, ours] = numbers[theirs]
    return devices
