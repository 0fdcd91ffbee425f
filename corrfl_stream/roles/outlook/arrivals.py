"""What one sender, a node or the labels, has sent to the outlook."""

import math
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from corrfl_producers.vocabulary.headings import read_heading
from corrfl_schemas.blocks import Readings
from corrfl_schemas.outlook import LastReading
from corrfl_stream.air.estimate.cues import CHANNELS, NodeCues
from corrfl_stream.learning.arrays import Floats, Ints
from corrfl_stream.roles.core.inbox import Inbox

LATE_MIN = 15
"""A reading that missed its minute by no more than this still counts, in the next minute to close."""


@dataclass
class Arrivals:
    inbox: Inbox
    newest: int = 0
    """The minute of its newest reading."""
    late: tuple[int, Floats] | None = None

    def keep_late(self, minutes: Ints, values: Floats, frontier: int) -> None:
        if minutes.min() < frontier:
            stamps = np.where(np.isnan(values).all(axis=1) | (minutes >= frontier), 0, minutes)
            if stamps[row := stamps.argmax()] > self.newest:
                self.late = (int(stamps[row]), values[row].copy())

    def newer(self, minutes: Ints, values: Floats) -> int | None:
        """The row of the newest reading, if it is newer than all before."""
        stamps = np.where(np.isnan(values).all(axis=1), 0, minutes)
        if stamps[row := int(stamps.argmax())] <= self.newest:
            return None
        self.newest = int(stamps[row])
        return row

    def last_before(self, stop: int) -> int:
        """The last minute before `stop` of the readings that wait, or 0."""
        waiting = self.inbox.minutes.searchsorted(stop)
        return int(self.inbox.minutes[waiting - 1]) if waiting else 0

    def close(self, start: int, stop: int) -> tuple[Floats, int]:
        """A row for each minute, and by how many minutes the first came late."""
        rows, late, self.late = self.inbox.between(start, stop), self.late, None
        self.inbox.drop_before(stop)
        if late and start - late[0] <= LATE_MIN and np.isnan(rows[0]).all():
            return np.vstack((late[1], rows[1:])), start - late[0]
        return rows, 0


@dataclass
class NodeInput:
    arrivals: Arrivals = field(default_factory=lambda: Arrivals(Inbox.empty(len(CHANNELS))))
    cues: NodeCues = field(default_factory=NodeCues)
    measures_co2: bool = False
    last_values: dict[str, float] = field(default_factory=dict)

    def note(self, readings: Readings, values: Floats, frontier: int) -> None:
        """`values` are the readings in CHANNELS."""
        self.measures_co2 = self.measures_co2 or "co2" in readings.channels
        self.arrivals.keep_late(readings.minutes, values, frontier)
        if (row := self.arrivals.newer(readings.minutes, readings.values)) is not None:
            named = zip(readings.channels, readings.values[row].tolist(), strict=True)
            self.last_values = {name: value for name, value in named if math.isfinite(value)}

    @property
    def channels(self) -> tuple[str, ...]:
        """The names of its rows' columns, without the last unless it measures CO₂."""
        return CHANNELS if self.measures_co2 else CHANNELS[:-1]

    @property
    def last_reading(self) -> LastReading:
        return LastReading(time=self.arrivals.newest, values=self.last_values)


@lru_cache(maxsize=1024)
def _places(channels: tuple[str, ...]) -> tuple[list[int], list[int]]:
    """Where each of CHANNELS that a node has stands among its own, and among those.

    A plain producer may say `motion` or `lux`. A name that is ours already comes first.
    """
    ours = {read_heading(name).channel: place for place, name in enumerate(channels)}
    ours.pop("co2", None)
    ours |= {name: place for place, name in enumerate(channels)}
    used = [name for name in CHANNELS if name in ours]
    return [ours[name] for name in used], [CHANNELS.index(name) for name in used]


def in_channels(readings: Readings) -> Floats:
    """(minutes, CHANNELS), whatever channels the node has today."""
    theirs, ours = _places(readings.channels)
    values = np.full((len(readings.minutes), len(CHANNELS)), np.nan)
    values[:, ours] = readings.values[:, theirs]
    return values
