"""From a table, wide or long, to tracks: the readings of one channel of one node."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from corrfl_producers.files import limits, units
from corrfl_producers.files.cells import Cells, distinct, one_spelling
from corrfl_producers.files.channels import DERIVED, Heading, read_heading, read_headings
from corrfl_producers.files.columns import find_columns
from corrfl_producers.files.layout import FileLayout, SeriesLayout
from corrfl_producers.files.notes import Note, Notes, is_few
from corrfl_producers.files.numbers import Numbers, read_numbers, shown_mark
from corrfl_producers.files.sources import Source
from corrfl_producers.files.tables import Table
from corrfl_producers.files.timing import Rows, TableTimes
from corrfl_producers.options import ReadOptions
from corrfl_schemas.errors import InputError


@dataclass(frozen=True)
class Meaning:
    """What one series of a file was taken to be."""

    file: str
    key: str
    """Its name in the layout: the column's, after those of any room and device that the rows name."""
    room: str
    node: str
    channel: str
    unit: str
    """As the file has it."""
    left_out: str = ""
    """Why it is not used."""


@dataclass(frozen=True)
class Track:
    meaning: Meaning
    rows: Rows
    values: NDArray[np.float64]
    """(rows,) in the canonical unit; NaN where there is no reading."""
    on_change: bool


class TrackReader:
    """Understands one table."""

    def __init__(self, source: Source, table: Table, layout: FileLayout, options: ReadOptions, notes: Notes):
        self.source, self.layout, self.notes = source, layout, notes
        self.columns = find_columns(table, layout.time)
        self.times = TableTimes(table, self.columns, layout, options, notes)
        self.table = self.times.table

    def tracks(self) -> Iterator[Track]:
        columns = self.columns
        for (room, device), parts in self._devices().items():
            series = [
                (name, unit, rows, at) for (name, unit), rows in parts.items() for at in columns.readings
            ]
            names = [(self._name(name, at), unit) for name, unit, _, at in series]
            headings = read_headings(names, always_owned=columns.on_change)
            for (name, unit, rows, at), heading in zip(series, headings, strict=True):
                # A bare number, as in co2_2, is no name by itself.
                base = device or (self.source.node if heading.owner.isdigit() else "")
                named = "_".join(part for part in (base, heading.owner) if part)
                node = self.layout.node or named or self.source.node
                key = "/".join(part for part in (room, device, name or self.table.names[at]) if part)
                home = self.layout.room or room or self.source.room
                meaning = Meaning(self.source.name, key, home, node, heading.channel, heading.unit or unit)
                yield self._track(meaning, heading, rows, at)

    def _name(self, quantity: str, at: int) -> str:
        if self.columns.on_change:
            return quantity.partition(".")[2] or quantity
        # In co2.csv, a column called `value` is CO₂.
        name = quantity or self.table.names[at]
        alone = len(self.columns.readings) == 1 and name.lower() in ("value", "state", "reading")
        return self.source.stem if alone and read_heading(self.source.stem).quantity else name

    def _devices(self) -> dict[tuple[str, str], dict[tuple[str, str], Rows]]:
        """The rows of each (room, device), by (quantity, unit). What the table has no column for is empty."""
        columns, table = self.columns, self.table
        # A Finland file's name says which node it is, even where its `nodeid` changes.
        device = None if self.source.finland else columns.device
        keys = [columns.room, device, columns.quantity, columns.unit]
        if all(at is None for at in keys):
            return {("", ""): {("", ""): self.times.rows(np.arange(len(table.lines)))}}
        joined = pc.binary_join_element_wise(
            *("" if at is None else one_spelling(table.columns[at]) for at in keys), "\0"
        )
        names, places = distinct(joined)
        if len(names) * len(columns.readings) > limits.MAX_SERIES:
            raise InputError(f"{table.file} names over {limits.MAX_SERIES:,} series. Split it by room.")
        groups = np.split(np.argsort(places, kind="stable"), np.cumsum(np.bincount(places))[:-1])
        devices: dict[tuple[str, str], dict[tuple[str, str], Rows]] = defaultdict(dict)
        for name, group in zip(names, groups, strict=True):
            room, node, quantity, unit = name.split("\0")[:4]
            if (device is not None and not node) or (columns.quantity is not None and not quantity):
                self.notes.dropped(table.file, "no device or quantity is named", table.lines[group])
            else:
                devices[room, node][quantity, unit] = self.times.rows(group)
        return devices

    def _track(self, meaning: Meaning, heading: Heading, rows: Rows, at: int) -> Track:
        said = self.layout.series.get(meaning.key, SeriesLayout())
        cells = Cells(meaning.file, meaning.key, self.table.columns[at].take(rows.places), rows.lines)
        renamed = said.channel and said.channel != heading.channel
        quantity = read_heading(said.channel).quantity if said.channel and renamed else heading.quantity
        if said.use is False:
            numbers = Numbers(np.full(len(rows.lines), np.nan), np.zeros(len(rows.lines), np.bool_))
        else:
            telling = quantity if meaning.unit in ("", "ppm") or quantity != "co2" else ""
            numbers = read_numbers(cells, lambda: self._decimal_mark, "" if self.layout.decimal else telling)
        channel = (said.channel or "").lower() or self._channel(heading, numbers)
        left_out = (
            "corrfl.toml says so" if said.use is False else self._why_not(channel, cells, numbers, said)
        )
        unit = units.spelling(said.unit or "") or heading.unit or numbers.unit
        if not units.fits(quantity, unit) and not left_out:
            known = ", ".join(units.CONVERSIONS[quantity])
            raise InputError(f"{meaning.file}: {meaning.key!r} is in {unit}. Set its unit to one of {known}.")
        if not unit and channel == quantity:
            unit = units.guess_unit(quantity, numbers.values)
            if unit != units.canonical_unit(quantity):
                self.notes.append(Note(meaning.file, f"{meaning.key!r} has no unit; its values say {unit}"))
        room, node = (
            re.sub(r"[/\x00-\x1f\x7f]", "-", n)
            for n in (said.room or meaning.room, said.node or meaning.node)
        )
        meaning = replace(meaning, room=room, node=node, channel=channel, unit=unit, left_out=left_out)
        on_change = self.columns.on_change if self.layout.on_change is None else self.layout.on_change
        values = units.convert(quantity, unit, numbers.values)
        if on_change and self.columns.quantity is None:
            # In a wide table, a blank is another column's change.
            values = values[np.maximum.accumulate(np.where(cells.matching("."), np.arange(len(values)), 0))]
        return Track(meaning, rows, values, on_change)

    def _channel(self, heading: Heading, numbers: Numbers) -> str:
        """Occupancy is a motion sensor's when it is on or off, and otherwise somebody's count."""
        if heading.channel != "occupancy":
            return heading.channel
        # In the UCI office files, known by their HumidityRatio, it was read off photographs.
        counted = heading.unit == "p" or (numbers.values > 1).any() or "HumidityRatio" in self.table.names
        return "people" if counted else "pir"

    def _why_not(self, channel: str, cells: Cells, numbers: Numbers, said: SeriesLayout) -> str:
        """Why a series is no feature, or nothing if it is one."""
        good, bad = int((~np.isnan(numbers.values)).sum()), int(numbers.unreadable.sum())
        garbled = numbers.unreadable & cells.matching(r"\d") if bad else numbers.unreadable
        if (said.use or channel in units.CONVERSIONS) and not is_few(int(garbled.sum()), good + bad):
            raise cells.refusal(
                garbled,
                f"under {cells.name!r} is not a number. Correct it, or set use = false in corrfl.toml.",
            )
        if good == 0 or (bad > good and not read_heading(channel).quantity):
            return "it holds no numbers"
        self.notes.dropped(cells.file, f"{cells.name!r} is not a number", cells.lines[numbers.unreadable])
        if said.use is None and channel == "people":
            return "a count of people is ground truth, which a running building lacks"
        if said.use is None and DERIVED.search(f"_{channel}") and read_heading(channel).quantity:
            return "it is computed from other readings, perhaps later ones"
        return ""

    @cached_property
    def _decimal_mark(self) -> str | None:
        shown = self.layout.decimal or shown_mark([self.table.columns[at] for at in self.columns.readings])
        has_commas = any(self.table.cells(at).matching(r"^[-+]?\d+,\d").any() for at in self.columns.readings)
        return shown or (None if has_commas or self.table.separator == ";" else ".")
