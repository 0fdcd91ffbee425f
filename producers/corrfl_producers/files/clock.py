"""Converting a wall clock's times to UTC, also on the nights when the clocks change."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from corrfl_producers.files.notes import Notes
from corrfl_producers.files.stamps import Stamps
from corrfl_producers.files.tables import Cells
from corrfl_producers.zones import zone_name
from corrfl_schemas.errors import InputError

QUARTER_S = 900
"""Clocks change on a quarter of an hour, everywhere."""


def find_zone(name: str) -> ZoneInfo:
    if zone := zone_name(name):
        return ZoneInfo(zone)
    raise InputError(f"There is no time zone {name!r}. Give one such as Europe/Helsinki, or UTC.")


def to_utc(cells: Cells, stamps: Stamps, zone: str | None, notes: Notes) -> NDArray[np.float64]:
    """Convert one series' rows, given in the file's order, to UTC. A time that cannot be known is NaN."""
    if not stamps.local.any():
        return stamps.seconds
    wall_s = stamps.seconds
    steps = np.sign(np.diff(wall_s))
    direction = -1 if steps.sum() < 0 else 1
    if zone is None:
        _refuse_clock_change(cells, wall_s, direction)
        return wall_s
    before_s, after_s = (offsets * stamps.local for offsets in _offsets_s(wall_s, find_zone(zone)))
    if (skipped := before_s < after_s).any():
        raise cells.refusal(
            skipped,
            f"never came in {zone}, where the clocks skipped it. Give the logger's own --timezone: UTC, or "
            "Etc/GMT-1 for a clock that stays an hour ahead of UTC.",
        )
    seconds: NDArray[np.float64] = wall_s - before_s
    twice = np.flatnonzero(before_s > after_s)[::direction]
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
    quarters, places = np.unique(wall_s // QUARTER_S, return_inverse=True)
    walls = [datetime(1970, 1, 1) + timedelta(seconds=quarter * QUARTER_S) for quarter in quarters]
    offsets = [[zone.utcoffset(wall.replace(fold=fold)) or timedelta() for wall in walls] for fold in (0, 1)]
    return np.array([[offset.total_seconds() for offset in row] for row in offsets])[:, places]


def _refuse_clock_change(cells: Cells, wall_s: NDArray[np.float64], direction: int) -> None:
    """Refuse times that repeat an hour on a Sunday night in autumn: they cannot be UTC."""
    if len(wall_s) < 2:
        return
    steps_s = np.diff(wall_s) * direction
    months = wall_s[1:].astype("datetime64[s]").astype("datetime64[M]").astype(np.int64) % 12 + 1
    hours = wall_s // 3600
    sunday_night = ((hours[1:] // 24) % 7 == 3) & (hours[1:] % 24 <= 3) & np.isin(months, (4, 10, 11))
    again = sunday_night & (steps_s <= -1500) & (hours[1:] == hours[:-1])
    # An hourly or a sorted file never steps back: it has those times twice, and no others.
    twice = steps_s == 0
    again = again if (steps_s < 0).mean() < 0.2 else np.zeros_like(again)
    if not again.any() and sunday_night[twice].all():
        again = twice
    if again.any():
        problem = "goes back an hour, as local time does in autumn. Give --timezone, such as Europe/Helsinki."
        raise cells.refusal(np.append(False, again), problem)
