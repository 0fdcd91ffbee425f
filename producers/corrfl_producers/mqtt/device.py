"""One device's newest values, and for how long they stand."""

import math
from dataclasses import dataclass, field

import numpy as np

from corrfl_producers.files.channels import Heading
from corrfl_producers.files.units import convert, guess_unit
from corrfl_producers.mqtt.payloads import Report
from corrfl_schemas.limits import MAX_CHANNELS

NEVER = -(10**9)
UNIT_SAMPLES = 15
CACHED_MIN = 10
"""A message whose `last_seen` is older than this repeats a cache, and is no new reading."""


@dataclass(frozen=True)
class Holds:
    """The staleness limits."""

    silent_min: int = 90
    online_min: int = 7 * 1440
    co2_min: int = 30


@dataclass
class Channel:
    heading: Heading
    value: float = math.nan
    peak: float = math.nan
    """The highest in the open minute."""
    taken_at: int = NEVER
    """The minute of the last value that was known to be new."""
    early: list[float] = field(default_factory=list)
    unit: str = ""

    def take(self, value: float) -> None:
        if value > 0 and len(self.early) < UNIT_SAMPLES:
            self.early.append(value)
            self.unit = self.heading.unit or guess_unit(self.heading.quantity, np.array(self.early))
        self.value = float(convert(self.heading.quantity, self.unit, np.array(value)))
        self.peak = float(np.fmax(self.peak, self.value))


def _preference(heading: Heading) -> tuple[bool, bool, str]:
    """Of two names for one channel the same must win after every restart, whichever is heard first."""
    return bool(heading.owner), not heading.unit, heading.stem


@dataclass
class Device:
    topic: str
    channels: dict[str, Channel] = field(default_factory=dict)
    online: bool | None = None
    """None until it announces its availability."""
    heard_at: int = NEVER
    grown_at: int = NEVER
    """When its newest channel appeared."""
    sending: bool = False

    @property
    def node(self) -> str:
        """Without the first level, which under a gateway is the gateway's name."""
        return self.topic.split("/", 1)[-1].replace("/", "_")

    def take(self, report: Report, retained: bool, minute: int) -> None:
        if report.online is not None:
            if report.online and not (retained and self.online):
                self.heard_at = minute
            self.online = report.online
            return
        seen_at = None if report.seen_s is None else min(minute, round(report.seen_s / 60))
        # A retained value may be of any age.
        new = not retained and (seen_at is None or minute - seen_at <= CACHED_MIN)
        self.heard_at = max(self.heard_at, minute if new else seen_at or NEVER)
        for heading, value in report.values.items():
            channel = self.channels.get(heading.channel)
            if channel is None and len(self.channels) < MAX_CHANNELS and not math.isnan(value):
                channel = self.channels[heading.channel] = Channel(heading)
                self.grown_at = minute
            elif channel and _preference(heading) < _preference(channel.heading):
                channel = self.channels[heading.channel] = Channel(heading)
            if channel and channel.heading == heading:
                channel.take(value)
                channel.taken_at = minute if new else channel.taken_at

    def close(self, minute: int, holds: Holds, reachable: bool) -> dict[str, float]:
        """This minute's reading: the values that came in it, and while the device is available the rest."""
        limit_min = holds.online_min if self.online else holds.silent_min
        available = reachable and self.online is not False and minute - self.heard_at <= limit_min
        values = {}
        for name, channel in sorted(self.channels.items()):
            # Motion that began and ended within the minute still happened.
            value = channel.peak if name == "pir" else channel.value
            channel.peak = channel.value
            if (available or channel.taken_at == minute) and math.isfinite(value):
                values[name] = value
        return values
