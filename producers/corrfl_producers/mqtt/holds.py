"""For how long the values of a silent device stand."""

from dataclasses import dataclass

from corrfl_producers.mqtt.source import ChannelSource
from corrfl_schemas.sensing import CO2_HOLD_MIN, HOLD_MIN, WEEK_MIN, co2_overdue_min

LAPSE_MIN = 15


@dataclass(frozen=True)
class Holds:
    silent_min: int = HOLD_MIN
    online_min: int = WEEK_MIN
    co2_min: int = CO2_HOLD_MIN

    @property
    def longest_min(self) -> int:
        """No value stands for longer. That of a slow CO₂ sensor stands only while its device's do."""
        return max(self.silent_min, self.online_min, self.co2_min)

    def device_min(self, online: bool | None) -> int:
        return self.online_min if online else self.silent_min

    def co2_age_min(self, co2: ChannelSource) -> int:
        """The greatest age: under three of its intervals, and under `co2_min` if that bridges one."""
        if co2.freshness.overdue_min is None:
            return self.co2_min - 1
        interval_min = min(list(co2.freshness.gaps_min)[-2:])
        return co2_overdue_min(interval_min, co2.freshness.longest_gap_min, self.co2_min) - 1

    def co2_device_min(self, co2: ChannelSource) -> int:
        """A flat battery stays `online`, but a CO₂ sensor is never quiet for long."""
        return max(0 if co2.freshness.is_steady else self.silent_min, self.co2_age_min(co2))

    def stands(self, source: ChannelSource, minute: int, device_spoke_at: int) -> bool:
        """While its device is available."""
        if source.heading.channel == "co2":
            return minute - source.stands_from <= self.co2_age_min(source)
        # A value that came by the clock has been dropped by its device if that goes on without it.
        timing = source.freshness
        if not timing.is_steady or (source.heading.channel == "pir" and not source.in_json):
            return True
        least_min = LAPSE_MIN if source.in_json else self.silent_min
        return device_spoke_at - timing.heard_at <= max(least_min, timing.overdue_min or 0)
