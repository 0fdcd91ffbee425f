"""Converting a wall clock's times to UTC, also in the nights when the clocks change."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from corrfl_producers.files.notes import Notes
from corrfl_producers.files.tables import Cells, Mask
from corrfl_producers.zones import zone_name
from corrfl_schemas.errors import InputError

QUARTER_S = 900
"""Clocks change on a quarter of an hour, everywhere."""


def find_zone(name: str) -> ZoneInfo:
    if zone := zone_name(name):
        return ZoneInfo(zone)
    raise InputError(f"There is no time zone {name!r}. Give one such as Europe/Helsinki, or UTC.")


def to_utc(
    cells: Cells, wall_s: NDArray[np.float64], local: Mask, zone: str | None, notes: Notes
) -> NDArray[np.float64]:
    """Convert one series' rows, given in the file's order, to UTC. A time that cannot be known is NaN."""
    if zone is None:
        if (again := _repeated_hour(wall_s)).any():
            problem = (
                "goes back an hour, as local time does in autumn. Give --timezone, such as Europe/Helsinki."
            )
            raise cells.refusal(np.append(False, again), problem)
        return wall_s
    before_s, after_s = (offsets * local for offsets in _offsets_s(wall_s, find_zone(zone)))
    if (skipped := before_s < after_s).any():
        raise cells.refusal(
            skipped,
            f"never came in {zone}, where the clocks skipped it. Give the logger's own --timezone: UTC, or "
            "Etc/GMT-1 for a clock that stays an hour ahead of UTC.",
        )
    seconds: NDArray[np.float64] = wall_s - before_s
    twice = np.flatnonzero(before_s > after_s)[:: _direction(wall_s)]
    nights = (wall_s[twice] + 43200) // 86400
    for night in np.unique(nights):
        rows = twice[nights == night]
        back = np.flatnonzero(np.diff(wall_s[rows]) < 0)
        if len(back) == 0 and len(rows) == 2 and wall_s[rows[0]] == wall_s[rows[1]]:
            back = np.array([0])
        if len(back) == 1:
            second_pass = rows[back[0] + 1 :]
            seconds[second_pass] = wall_s[second_pass] - after_s[second_pass]
        else:
            seconds[rows] = np.nan
            why = "the clocks went back, and the rows' order does not tell which pass of this hour they are"
            notes.dropped(cells.file, why, cells.lines[rows])
    return seconds


def _offsets_s(wall_s: NDArray[np.float64], zone: ZoneInfo) -> NDArray[np.float64]:
    """Return (2, n) offsets from UTC: before and after the change of the clocks that a time falls into."""

    def look_up(seconds: NDArray[np.float64], fold: int = 0) -> NDArray[np.float64]:
        different, places = np.unique(seconds, return_inverse=True)
        walls = (datetime(1970, 1, 1) + timedelta(seconds=each) for each in different.tolist())
        offsets = (zone.utcoffset(wall.replace(fold=fold)) or timedelta() for wall in walls)
        return np.array([offset.total_seconds() for offset in offsets])[places]

    # One look-up serves a whole day, unless the clocks change within a day of it.
    days_s = wall_s // 86400 * 86400
    steady = look_up(np.maximum(days_s - 86400, 0)) == look_up(days_s + 2 * 86400)
    moments_s = np.where(steady, days_s, wall_s // QUARTER_S * QUARTER_S)
    return np.array([look_up(moments_s, fold) for fold in (0, 1)])


def _direction(wall_s: NDArray[np.float64]) -> int:
    return -1 if np.sign(np.diff(wall_s)).sum() < 0 else 1


def keeps_summer_time(wall_s: NDArray[np.float64], zone: str | None) -> bool | None:
    """Whether the clock that wrote these times changed when `zone` did. It is None if they do not show."""
    wall_s = wall_s[~np.isnan(wall_s)]
    before_s, after_s = _offsets_s(ordered_s := np.sort(wall_s), find_zone(zone or "UTC"))
    if (before_s < after_s).any():
        return False  # It wrote a time that the zone skipped in spring.
    if _repeated_hour(wall_s).any() or (np.diff(before_s) > 0).any():
        return True
    # A clock that went back in autumn wrote twice as many rows in that hour as in the next.
    repeated = ordered_s[before_s > after_s] // 3600
    in_the_next = int(np.isin(ordered_s // 3600, repeated + 1).sum())
    return len(repeated) > 1.5 * in_the_next if in_the_next else None


def _repeated_hour(wall_s: NDArray[np.float64]) -> Mask:
    """Mark the (n - 1,) steps that repeat an hour on a Sunday night in autumn, as no fixed offset's do."""
    steps_s = np.diff(wall_s) * _direction(wall_s)
    months = wall_s[1:].astype("datetime64[s]").astype("datetime64[M]").astype(np.int64) % 12 + 1
    hours = wall_s // 3600
    sunday_night = ((hours[1:] // 24) % 7 == 3) & (hours[1:] % 24 <= 3) & np.isin(months, (4, 10, 11))
    again = sunday_night & (steps_s <= -1500) & (hours[1:] == hours[:-1])
    # An hourly or a sorted file never steps back: it has those times twice, and no others.
    twice = steps_s == 0
    again &= (steps_s < 0).sum() < 0.2 * len(steps_s)
    return np.asarray(twice if not again.any() and sunday_night[twice].all() else again)
