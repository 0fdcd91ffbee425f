"""What one sender, a node or the labels, has sent to the outlook."""

import math
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from corrfl_schemas.blocks import Readings
from corrfl_schemas.outlook import LastReading
from corrfl_stream.learning.arrays import Floats, Ints
from corrfl_stream.learning.estimate.cues import CHANNELS, NodeCues
from corrfl_stream.roles.core.inbox import Inbox

LATE_MIN = 15
"""A reading that missed its minute by no more than this still counts, in the next minute to close."""


@dataclass
class Sender:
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
class Device:
    sender: Sender = field(default_factory=lambda: Sender(Inbox.empty(len(CHANNELS))))
    cues: NodeCues = field(default_factory=NodeCues)
    measures_co2: bool = False
    last_values: dict[str, float] = field(default_factory=dict)

    def note(self, readings: Readings, values: Floats, frontier: int) -> None:
        """`values` are the readings in CHANNELS."""
        self.measures_co2 = self.measures_co2 or "co2" in readings.channels
        self.sender.keep_late(readings.minutes, values, frontier)
        if (row := self.sender.newer(readings.minutes, readings.values)) is not None:
            named = zip(readings.channels, readings.values[row].tolist(), strict=True)
            self.last_values = {name: value for name, value in named if math.isfinite(value)}

    @property
    def last_reading(self) -> LastReading:
        return LastReading(time=self.sender.newest, values=self.last_values)


@lru_cache(maxsize=1024)
def _places(channels: tuple[str, ...]) -> tuple[list[int], list[int]]:
    used = [name for name in channels if name in CHANNELS]
    return [channels.index(name) for name in used], [CHANNELS.index(name) for name in used]


def in_channels(readings: Readings) -> Floats:
    """(minutes, CHANNELS), whatever channels the node has today."""
    theirs, ours = _places(readings.channels)
    values = np.full((len(readings.minutes), len(CHANNELS)), np.nan)
    values[:, ours] = readings.values[:, theirs]
    return values
