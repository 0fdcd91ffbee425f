"""The minute of the local week, through a zone's daylight saving."""

from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np

from corrfl_schemas.sensing import DAY_MIN, WEEK_MIN
from corrfl_stream.arrays import Ints

WEEKEND_MIN = 5 * DAY_MIN
SLOT_MIN = 30
"""Tables of the week have a *slot* for each half hour."""
DAY_SLOTS, WEEK_SLOTS, SATURDAY_SLOT = DAY_MIN // SLOT_MIN, WEEK_MIN // SLOT_MIN, WEEKEND_MIN // SLOT_MIN
_THURSDAY_MIN = 3 * DAY_MIN
"""The first of January 1970 was a Thursday."""


@lru_cache(maxsize=1024)
def offset_min(zone: str, minute: int) -> int:
    """How far the zone's clocks are ahead of UTC."""
    offset = datetime.fromtimestamp(minute * 60, ZoneInfo(zone)).utcoffset()
    return int(offset.total_seconds()) // 60 if offset else 0


def week_minutes(zone: str, start: int, stop: int) -> Ints:
    """The local minute of the week, from Monday 00:00, of each minute from `start` to `stop`."""
    minutes = np.arange(start + _THURSDAY_MIN, stop + _THURSDAY_MIN)
    for day in range(start - start % DAY_MIN, stop, DAY_MIN):
        first, last = max(day, start), min(day + DAY_MIN, stop)
        if offset_min(zone, day) == offset_min(zone, day + DAY_MIN):
            minutes[first - start : last - start] += offset_min(zone, day)
        else:
            minutes[first - start : last - start] += [offset_min(zone, m) for m in range(first, last)]
    return minutes % WEEK_MIN


@dataclass(frozen=True)
class WeekClock:
    """The clock that a room's week was learned by."""

    zone: str = "UTC"
    shift_min: int = 0
    """Added to the zone's time, to stay in step with a week that was learned in another zone."""
    zone_assumed: bool = False
    """The week was learned by the room's own wall clock, whatever zone that is in."""

    def moved_to(self, zone: str | None, minute: int) -> "WeekClock":
        """The same week from `minute` on, with this zone's daylight saving."""
        if zone is None or (zone == self.zone and not self.zone_assumed):
            return self
        if self.zone_assumed:
            return WeekClock(zone)
        return WeekClock(zone, self.shift_min + offset_min(self.zone, minute) - offset_min(zone, minute))

    def minutes(self, start: int, count: int) -> Ints:
        """The minute of the week of each of `count` minutes."""
        local = week_minutes(self.zone, start, start + count)
        return (local + self.shift_min) % WEEK_MIN if self.shift_min else local
