"""A room's labels, minute by minute, from whichever of its CO₂ sensors works."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from corrfl_producers.mqtt.device import NEVER
from corrfl_producers.trust.rules import SILENT_INTERVALS
from corrfl_producers.trust.sensor import PLAUSIBLE_PPM

STUCK_MIN, STUCK_PPM = 120, 100.0
UNKNOWN_INTERVAL_MIN = 10
"""Until the roster has the labels' interval. It is learned from the first labels, so few may be repeats."""


class Sensor(NamedTuple):
    node: str
    co2: float
    taken_at: int
    online: bool


@dataclass
class Run:
    """A stretch in which a sensor's value has not moved."""

    co2: float
    since: int
    spare_co2: float
    stuck: bool = False


@dataclass
class Labeller:
    interval_min: int = UNKNOWN_INTERVAL_MIN
    source: str | None = None
    labelled_at: int = NEVER
    runs: dict[str, Run] = field(default_factory=dict)

    def label(self, minute: int, sensors: Sequence[Sensor], hold_min: int) -> float:
        """NaN if this minute has none. `sensors` are those with a value, the preferred first."""
        low, high = PLAUSIBLE_PPM
        usable = [s for s in sensors if low <= s.co2 <= high and minute - s.taken_at <= hold_min]
        if not usable:
            return math.nan
        sensor = usable[0]
        for spare in usable[1:]:
            if self._has_failed(minute, sensor, spare):
                sensor = spare
        self.source = sensor.node
        # Labels are scored, so a value is repeated only once the sensor has skipped two readings.
        unchanged = minute - sensor.taken_at > 2 * self.interval_min
        due_min = self.interval_min if unchanged else 2 * self.interval_min + 1
        if sensor.taken_at < minute and minute - self.labelled_at < due_min:
            return math.nan
        self.labelled_at = minute
        return sensor.co2

    def _has_failed(self, minute: int, sensor: Sensor, spare: Sensor) -> bool:
        run = self.runs.get(sensor.node)
        if run is None or run.co2 != sensor.co2:
            run = self.runs[sensor.node] = Run(sensor.co2, minute, spare.co2)
        run.stuck |= minute - run.since >= STUCK_MIN and abs(spare.co2 - run.spare_co2) > STUCK_PPM
        # One that says it is online may just have no change to report.
        silent = not sensor.online and spare.taken_at - sensor.taken_at > SILENT_INTERVALS * self.interval_min
        return run.stuck or silent
