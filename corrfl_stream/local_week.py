"""The minute of the local week, through a zone's daylight saving."""

from datetime import datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np

from corrfl_stream.arrays import Ints

DAY_MIN, WEEK_MIN = 1440, 10_080
WEEKEND_MIN = 5 * DAY_MIN
_THURSDAY_MIN = 3 * DAY_MIN
"""The first of January 1970."""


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
