"""What a room's CO₂ sensors did, and whatever about them limits what the report can say."""

from dataclasses import dataclass

import numpy as np

from corrfl_producers.room import Room, Series
from corrfl_schemas.sensing import PLAUSIBLE_PPM, SILENT_INTERVALS
from corrfl_stream.arrays import Ints
from corrfl_stream.trust.findings import Change, Finding
from corrfl_stream.trust.labels import label_room

LONG_SILENCE_MIN = 6 * 60
"""The report mentions a CO₂ sensor's silence only if the other devices went on for this long."""


@dataclass(frozen=True)
class OtherSensor:
    name: str
    peak_ppm: float


@dataclass(frozen=True)
class Stuck:
    sensor: str
    ppm: float
    start: int
    end: int | None
    """None if it never moved again."""


@dataclass(frozen=True)
class SensorFacts:
    followed: str
    others: list[OtherSensor]
    """The one with the highest peak comes first."""
    first: int
    last: int
    """The minutes of the first and the last trusted reading."""
    late_min: int
    early_min: int
    """By how much the CO₂ readings begin after, and end before, all others. 0 unless that is long."""
    silences: list[tuple[int, int]]
    """The first minute and the length of each long one in between, during which other devices went on."""
    stuck: list[Stuck]
    reading_low: dict[str, float]
    """For each sensor that reads less than outdoor air, the ppm that were added to its last readings."""

    @property
    def has_gaps(self) -> bool:
        return bool(self.late_min or self.early_min or self.silences or self.stuck)


def sensors_of(room: Room) -> SensorFacts:
    labels = room.labels
    sensors = {node.name: _plausible(node) for node in room.nodes if "co2" in node.channels}
    sensors = {name: sensor for name, sensor in sensors.items() if len(sensor.minutes)}
    labelling = label_room(room.name, room.nodes, labels.name) if sensors else None
    stuck = _stuck(labelling.findings) if labelling else []
    first, last = int(labels.minutes[0]), int(labels.minutes[-1])
    if not stuck and last - first >= LONG_SILENCE_MIN and np.ptp(labels.values) == 0:
        # Live, this cannot be told from a sensor that rests on its floor. With hindsight it can.
        stuck = [Stuck(labels.name, float(labels.values[0, 0]), first, None)]
    others = [OtherSensor(name, float(s.values.max())) for name, s in sensors.items() if name != labels.name]
    heard = np.unique(np.concatenate([sensor.minutes for sensor in (labels, *sensors.values())]))
    long_min = max(LONG_SILENCE_MIN, SILENT_INTERVALS * labels.interval_min)
    late_min, early_min = heard[0] - room.start, room.end - 1 - heard[-1]
    return SensorFacts(
        labels.name,
        sorted(others, key=lambda other: -other.peak_ppm),
        first,
        last,
        int(late_min) if late_min >= long_min else 0,
        int(early_min) if early_min >= long_min else 0,
        _silences(room, heard, long_min),
        stuck,
        labelling.shortfalls_ppm if labelling else {},
    )


def _silences(room: Room, heard: Ints, long_min: int) -> list[tuple[int, int]]:
    gaps = [(int(heard[row]) + 1, int(heard[row + 1])) for row in np.flatnonzero(np.diff(heard) >= long_min)]
    return [
        (start, end - start)
        for start, end in gaps
        if any(
            np.ptp(node.minutes.searchsorted((start, end))) * node.interval_min >= long_min
            for node in room.nodes
        )
    ]


def _plausible(node: Series) -> Series:
    co2 = node.values[:, node.channels.index("co2")]
    kept = (co2 >= PLAUSIBLE_PPM[0]) & (co2 <= PLAUSIBLE_PPM[1])
    return Series(node.name, ("co2",), node.minutes[kept], co2[kept, None])


def _stuck(findings: list[Finding]) -> list[Stuck]:
    mended = [finding for finding in findings if finding.change == Change.MENDED]
    return [
        Stuck(
            found.sensor,
            found.ppm,
            found.since,
            next((f.minute for f in mended if f.sensor == found.sensor and f.minute > found.minute), None),
        )
        for found in findings
        if found.change == Change.STUCK
    ]
