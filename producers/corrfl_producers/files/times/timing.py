"""When each row of a table was taken."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from corrfl_producers.files.layout import FileLayout
from corrfl_producers.files.notes import Notes, is_few
from corrfl_producers.files.text.cells import Cells, Mask, distinct
from corrfl_producers.files.text.tables import Table
from corrfl_producers.files.times.clock import to_utc
from corrfl_producers.files.times.dates import order_in_header
from corrfl_producers.files.times.stamps import Stamps, read_stamps, zone_offset_s
from corrfl_producers.files.times.time_columns import UTC_NAME, time_cells
from corrfl_producers.options import ReadOptions
from corrfl_schemas.errors import InputError

_OFFSET = re.compile(r"[-+]\d\d:?[034][05]|(?:UTC|GMT)(?:[-+]\d\d?(?::?\d\d)?)?")


@dataclass(frozen=True, eq=False)
class Rows:
    """Some rows of a table, in the order of time."""

    places: NDArray[np.int32]
    lines: NDArray[np.int32]
    seconds: NDArray[np.int64]
    """Since 1970 in UTC."""
    zone_assumed: bool
    """Neither the file nor the user gave a zone, and UTC stands in."""
    zone: str | None
    """The one that the user or the header named."""


class TableTimes:
    """A table without the rows that have no time, and the times of the others."""

    def __init__(self, table: Table, time: list[int], layout: FileLayout, options: ReadOptions, notes: Notes):
        cells = time_cells(table, time, layout.first_date)
        self.notes, self.zone = notes, layout.timezone or _zone_in_table(table, cells) or options.timezone
        stamps = read_stamps(cells, layout.date_order or order_in_header(cells.name) or options.date_order)
        if not layout.timezone and (offset_s := _stated_offsets_s(table, cells.name)) is not None:
            stamps = Stamps(stamps.seconds - np.where(stamps.local, offset_s, 0), np.zeros_like(stamps.local))
        if (untimed := np.isnan(stamps.seconds)).any():
            _account_for(untimed, table, cells, notes)
            kept = np.flatnonzero(~untimed)
            table, stamps, cells = table.take(kept), stamps.take(kept), cells.take(kept)
        if self.zone is None and stamps.local.any() and not stamps.local.all():
            raise cells.refusal(stamps.local, "has no zone, while other rows have one. Give --timezone.")
        self.table, self.cells, self.stamps = table, cells, stamps

    def rows(self, places: NDArray[np.intp]) -> Rows:
        """`places` are one series' rows in the file's order, which tells the two passes of an hour apart."""
        stamps = self.stamps.take(places)
        seconds = stamps.seconds
        if local := bool(stamps.local.any()):
            seconds = to_utc(self.cells.take(places), stamps, self.zone, self.notes)
        # Rows with one stamp keep the order in which they were taken, also in a file that runs backwards.
        backwards = np.sign(np.diff(stamps.seconds)).mean() < -0.4 if len(places) > 1 else False
        step = -1 if backwards else 1
        order = np.arange(len(places))[::step][np.argsort(seconds[::step], kind="stable")]
        order = order[~np.isnan(seconds[order])]
        lines = self.table.lines[places[order]]
        taken_s = seconds[order].astype(np.int64)
        return Rows(places[order].astype(np.int32), lines, taken_s, local and not self.zone, self.zone)


def _zone_in_table(table: Table, times: Cells) -> str | None:
    """The zone in the times' header, or in a column of zones that has only one."""
    at = table.find("timezone", "tz")
    zones = [] if at is None else [zone for zone in table.columns[at].unique()[:3].to_pylist() if zone]
    named = " ".join([times.name, *zones] if len(zones) == 1 else [times.name])
    zone = re.search(r"(Africa|America|Asia|Atlantic|Australia|Europe|Pacific)/[\w/-]+", named)
    return zone[0] if zone else None


def _stated_offsets_s(table: Table, name: str) -> float | NDArray[np.float64] | None:
    """From UTC, as the times' header has it, or for each row a column such as `utc_offset`."""
    if name.lower() == "devicetimestamp":
        return 0
    if zone := UTC_NAME.search(name):
        return zone_offset_s(zone[0])
    if (at := table.find("utcoffset", "tzoffset", "timezoneoffset", "timezone", "tz")) is None:
        return None
    zones, places = distinct(table.columns[at])
    if not any(zones) or not all(_OFFSET.fullmatch(zone) for zone in zones if zone):
        return None
    return np.array([zone_offset_s(zone) if zone else np.nan for zone in zones], np.float64)[places]


def _account_for(untimed: Mask, table: Table, cells: Cells, notes: Notes) -> None:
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
