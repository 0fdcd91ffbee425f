"""Finding a table's columns of time, and from them the moment of each row."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date
from string import digits

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from corrfl_producers.files import zones
from corrfl_producers.files.layout import FileLayout, section
from corrfl_producers.files.notes import Notes, is_few
from corrfl_producers.files.stamps import (
    CLOCK_FIRST,
    DATE,
    SERIAL,
    TIME_NAME,
    Stamps,
    looks_like_time,
    order_in_header,
    read_stamps,
)
from corrfl_producers.files.tables import Cells, Mask, NotATable, Table, distinct, rough_numbers
from corrfl_producers.files.zones import UTC_NAME
from corrfl_producers.options import ReadOptions
from corrfl_producers.vocabulary.profiles import Export
from corrfl_schemas.errors import InputError

TIMES = ("devicetimestamp", "lastchanged", "timestamp", "time", "datetime")
SAMPLED_ROWS = 30
_DAY_ONLY = rf"(?:{DATE})([t ]0?0:00(:00)?(\.0+)?)?"
_CLOCK_ONLY = rf"(?!{CLOCK_FIRST})\d\d?:\d\d.*"
_HALF_OF_THE_DAY = r"[ap]\.? ?m\.?"


@dataclass(frozen=True, eq=False)
class Rows:
    """Some rows of a table, in the order of time."""

    places: NDArray[np.int32]
    lines: NDArray[np.int32]
    seconds: NDArray[np.int64]
    """Seconds since 1970 in UTC."""
    zone_assumed: bool
    """Neither the file nor the user gave a zone, and UTC stands in."""
    zone: str | None
    """The zone that the user or the file named."""


class TableTimes:
    """A table without the rows that have no time, and the times of the others."""

    def __init__(self, table: Table, export: Export, layout: FileLayout, options: ReadOptions, notes: Notes):
        self.columns = _date_and_clock(table, export, layout, layout.timezone or options.timezone)
        self.columns += _columns_like(table, _HALF_OF_THE_DAY)[:1]
        cells = _time_cells(table, self.columns, layout.first_date)
        zone = layout.timezone or zones.zone_in_table(table, cells) or options.timezone
        if named := next(filter(None, map(zones.zone_named_in, cells.text[:1].to_pylist())), None):
            cells = replace(cells, text=pc.replace_substring_regex(cells.text, rf" ?\[?\Q{named}\E\]?$", ""))
        order = layout.date_order or order_in_header(cells.name) or options.date_order
        stamps = read_stamps(cells, order, zone)
        lacks_zone = stamps.local.any() and not layout.timezone
        if lacks_zone and (stated := zones.offsets_in_table(table, cells.name, stamps.seconds, zone, notes)):
            stamps = stamps.shifted(zones.stated_offsets_s(cells, stated, stamps.seconds, zone))
        if (untimed := np.isnan(stamps.seconds)).any():
            _note_untimed(untimed, table, cells, notes)
            kept = np.flatnonzero(~untimed)
            table, stamps, cells = table.take(kept), stamps.take(kept), cells.take(kept)
        if zone is None and stamps.local.any() and not stamps.local.all():
            raise cells.refusal(stamps.local, "has no zone, while other rows have one. Give --timezone.")
        self.table, self.cells, self.stamps, self.zone, self.notes = table, cells, stamps, zone, notes

    def rows(self, places: NDArray[np.intp]) -> Rows:
        """Sort one series' rows by time. `places` is in the file's order, which settles a repeated hour."""
        stamps = self.stamps.take(places)
        seconds = stamps.seconds
        if local := bool(stamps.local.any()):
            seconds = zones.to_utc(self.cells.take(places), seconds, stamps.local, self.zone, self.notes)
        # Rows with one stamp keep the order in which they were taken, also in a file that runs backwards.
        backwards = np.sign(np.diff(stamps.seconds)).mean() < -0.4 if len(places) > 1 else False
        step = -1 if backwards else 1
        order = np.arange(len(places))[::step][np.argsort(seconds[::step], kind="stable")]
        order = order[~np.isnan(seconds[order])]
        lines = self.table.lines[places[order]]
        taken_s = seconds[order].astype(np.int64)
        return Rows(places[order].astype(np.int32), lines, taken_s, local and not self.zone, self.zone)


def _note_untimed(untimed: Mask, table: Table, cells: Cells, notes: Notes) -> None:
    """Note the rows that have no time, or refuse the table if they show that it was not understood."""
    empty = np.logical_and.reduce([np.asarray(pc.equal(column, "")) for column in table.columns])
    garbled = untimed & cells.matching(r"\d")
    if untimed.all() or not is_few(int(garbled.sum()), int((~empty).sum())):
        problem = (
            f"under {cells.name!r} is not a time. Write times as 2024-03-01 09:00:00, or as Unix seconds."
        )
        raise cells.refusal(garbled if garbled.any() else untimed, problem)
    names = set(table.names) - {""}
    is_name = [np.asarray(pc.is_in(column, pc.cast(list(names), "string"))) for column in table.columns]
    headers = untimed & (np.sum(is_name, axis=0) >= 2)
    for name, column, named in zip(table.names, table.columns, is_name, strict=True):
        if (moved := headers & named & np.asarray(pc.not_equal(column, name))).any():
            line = table.lines[moved.argmax()]
            raise InputError(
                f"{table.file}, line {line}: a second header has another order. Split the file there."
            )
    notes.dropped(table.file, "empty rows", table.lines[empty], warn=False)
    notes.dropped(table.file, "the header again", table.lines[headers], warn=False)
    notes.dropped(table.file, "no readable time", table.lines[untimed & ~empty & ~headers])


def _date_and_clock(table: Table, export: Export, layout: FileLayout, zone: str | None) -> list[int]:
    """Find one column of times; or a date and a time of day; or a year, a month, a day and a time of day."""
    if layout.time and layout.time not in table.names:
        raise InputError(
            f"{table.file} has no column {layout.time!r}. Set time to one of {table.names} in corrfl.toml."
        )
    serials, pointed = _columns_like(table, SERIAL), _columns_like(table, r"\d\d?\.\d\d(\.\d\d)?")
    dates = _columns_like(table, _DAY_ONLY) + [at for at in serials if _has_time_name(table, at)]
    clocks = _columns_like(table, _CLOCK_ONLY)
    clocks = clocks or [at for at in pointed if _has_time_name(table, at) and at not in dates]
    if layout.time:
        named = table.names.index(layout.time)
        return _with_date(table, named, dates) if named in clocks else [named]
    whole = _whole_times(table, dates, (*export.time, *TIMES))
    if dates and clocks and not any(table.keys[at] in TIMES for at in whole):
        usual = [dates[0], clocks[0]]
    elif whole:
        _refuse_separate_times(table, whole, zone)
        usual = whole[:1]
    elif clocks:
        return _with_date(table, clocks[0], dates)
    elif dates:
        problem = "is a date with no time of day. Export the file with times to the minute."
        raise NotATable(str(table.cells(dates[0]).refusal(table.cells(dates[0]).matching(r"\d"), problem)))
    else:
        raise NotATable(
            f'{table.file} has no column of times among {table.names}. Set time = "COLUMN" '
            f"{section(table.file)}, or move it out of the folder."
        )
    in_utc = [[at for at in places if UTC_NAME.search(table.names[at])][:1] for places in (dates, clocks)]
    pairs = [in_utc[0] + in_utc[1]] if all(in_utc) else []
    return _prefer_zoned(table, usual, [*([at] for at in whole), *pairs])


def _time_cells(table: Table, time: list[int], first_date: date | None = None) -> Cells:
    *parts, clock = (table.cells(at) for at in time)
    if time[-1] in _columns_like(table, _HALF_OF_THE_DAY):
        half, (*parts, clock) = clock, parts
        # A clock of 24 hours, or one with its own AM or PM, needs none.
        bare = clock.matching(r"(^|[ T])(0?[1-9]|1[0-2])[:.]\d\d([:.]\d\d)?$")
        with_half = pc.binary_join_element_wise(clock.text, half.text, " ")
        clock = replace(clock, text=pc.if_else(bare, with_half, clock.text))
    if parts:
        day = pc.binary_join_element_wise(*(part.text for part in parts), "-")
        # A spreadsheet may give the date a midnight of its own.
        day = pc.replace_substring_regex(day, r"[T ]0?0:00(:00)?(\.0+)?$", "")
    elif time[0] in _columns_like(table, _CLOCK_ONLY):
        day = _infer_dates(table, clock, first_date)
    else:
        return clock
    # A date with no time of day is no time.
    text = pc.if_else(pc.equal(clock.text, ""), "", pc.binary_join_element_wise(day, clock.text, " "))
    return Cells(table.file, " ".join(cells.name for cells in (*parts, clock)), text, table.lines)


def _columns_where(table: Table, fits: Callable[[str], object]) -> list[int]:
    """List the columns in which most of the first cells that are filled fit."""
    samples = ([cell for cell in column[:SAMPLED_ROWS].to_pylist() if cell] for column in table.columns)
    return [at for at, cells in enumerate(samples) if 2 * sum(map(bool, map(fits, cells))) > len(cells)]


def _columns_like(table: Table, pattern: str) -> list[int]:
    return _columns_where(table, re.compile(pattern, re.IGNORECASE).fullmatch)


def _has_time_name(table: Table, at: int) -> bool:
    return bool(TIME_NAME.search(table.names[at]))


def _whole_times(table: Table, dates: list[int], preferred: tuple[str, ...]) -> list[int]:
    """List the columns that hold both a date and a time of day, the likeliest first."""

    def preference(at: int) -> tuple[int, bool]:
        key = table.keys[at]
        return preferred.index(key) if key in preferred else len(preferred), not _has_time_name(table, at)

    timed = _columns_where(table, looks_like_time)
    # Any counter can pass for Unix time, so a number needs a time's name or the first place.
    numbers = _columns_like(table, r"[\d.,e+]+")
    counters = [at for at in numbers if at and preference(at) == (len(preferred), True)]
    return sorted((at for at in timed if at not in dates + counters), key=preference)


def _refuse_separate_times(table: Table, whole: list[int], zone: str | None) -> None:
    """Refuse series that stand side by side, each with its own times, as some trend exports have them."""
    first, *others = whole
    twins = [at for at in others if table.keys[at].rstrip(digits) == table.keys[first].rstrip(digits)]
    for twin in (at for at in twins if first + 1 < at < len(table.keys) - 1):
        ours, theirs = (read_stamps(table.cells(at), "day", zone).seconds for at in (first, twin))
        apart = ~np.isnan(theirs) & ~(np.abs(ours - theirs) <= 60)
        if not is_few(int(apart.sum()), len(apart)):
            raise table.cells(twin).refusal(
                apart,
                f"in column {twin + 1} is not the time in column {first + 1}, so each series has its own "
                "times. Save each with its times as a file, or export them with one column of times.",
            )


def _with_date(table: Table, clock: int, dates: list[int]) -> list[int]:
    parts = [at for key in ("year", "month", "day") if (at := table.find(key)) is not None]
    return [*(dates[:1] or (parts if len(parts) == 3 else [])), clock]


def _prefer_zoned(table: Table, usual: list[int], others: list[list[int]]) -> list[int]:
    """Choose a column that gives the same moments with their zone over the `usual` one in local time."""
    others = [other for other in others if other != usual]
    head = table.take(np.arange(min(SAMPLED_ROWS, len(table.lines))))
    local = _sampled_stamps(head, usual) if others else None
    if local is None or not local.local.any():
        return usual
    for other in others:
        if (zoned := _sampled_stamps(head, other)) is not None and not zoned.local.any():
            # Zones differ by quarters of an hour. Times of arrival or of the export do not keep step.
            apart_s = (zoned.seconds - local.seconds)[~np.isnan(zoned.seconds - local.seconds)]
            in_step = np.abs(np.diff(apart_s)) <= 60
            if len(in_step) and in_step.mean() > 0.8 and np.nanstd(zoned.seconds) > 0:
                return other if np.median(np.abs((apart_s + 450) % 900 - 450)) <= 60 else usual
    return usual


def _sampled_stamps(head: Table, time: list[int]) -> Stamps | None:
    cells = _time_cells(head, time)
    try:
        stamps = read_stamps(cells, "day", None)
    except InputError:
        return None
    local = stamps.local & ~np.isnan(stamps.seconds) & (not UTC_NAME.search(cells.name))
    return Stamps(stamps.seconds, local)


def _infer_dates(table: Table, clock: Cells, first_date: date | None) -> pa.StringArray:
    """Make dates for times of day: from a column of day numbers, or else by counting midnights."""
    if first_date is None:
        raise clock.refusal(
            clock.matching(r"\d"),
            "is a time of day, and the date is missing. Add a column of dates, or give the first row's: "
            f"first_date = 2024-03-01 {section(table.file)}.",
        )
    if (numbered := table.find("day", "daynumber", "dayno")) is not None:
        numbers = rough_numbers(table.columns[numbered])
        days = numbers - numbers[np.isfinite(numbers).argmax()]
    else:
        dated = pc.binary_join_element_wise("1970-01-01", clock.text, " ")
        seconds = read_stamps(replace(clock, text=dated), None, "UTC").seconds
        timed, days = ~np.isnan(seconds), np.zeros(len(seconds))
        days[timed] = np.cumsum(np.diff(seconds[timed], prepend=0) < -2 * 3600)
    known = np.abs(days) < 100_000
    counts, places = distinct(pa.array(np.where(known, days, 0).astype(np.int64)))
    spelled = pa.array([str(np.datetime64(first_date) + int(count)) for count in counts], pa.string())
    return pc.if_else(known, spelled.take(places), "?")
