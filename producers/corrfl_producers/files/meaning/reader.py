"""Understanding one table: from its series to tracks, by the vocabulary and the layout."""

import re
from collections import defaultdict
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow.compute as pc

from corrfl_producers.files.layout import FileLayout, SeriesLayout
from corrfl_producers.files.meaning.columns import find_columns
from corrfl_producers.files.meaning.owners import read_headings
from corrfl_producers.files.meaning.series import TableSeries, find_series
from corrfl_producers.files.meaning.tracks import FileTrack, Meaning
from corrfl_producers.files.meaning.values import converted, why_no_readings
from corrfl_producers.files.notes import Notes
from corrfl_producers.files.sources import SourceFile
from corrfl_producers.files.text.cells import Cells
from corrfl_producers.files.text.numbers import read_numbers, shown_mark
from corrfl_producers.files.text.tables import Table
from corrfl_producers.files.text.tags import with_tag_columns
from corrfl_producers.files.times.time_columns import find_time
from corrfl_producers.files.times.timing import TableTimes
from corrfl_producers.options import ReadOptions
from corrfl_producers.vocabulary import exclusions, units
from corrfl_producers.vocabulary.headings import Heading, given_values, read_heading
from corrfl_producers.vocabulary.profiles import Export, find_export
from corrfl_producers.vocabulary.rivals import evidence
from corrfl_producers.vocabulary.words import CO2_CHIPS, OUTDOORS, VOC_CHIPS, slug

FLATTERING = (exclusions.HEAD_COUNT, exclusions.COMPUTED)
"""It takes `use = true` to bring these back. For the rest, naming a channel is enough."""
_NOT_IN_NAMES = re.compile(r"[/\x00-\x1f\x7f]")


class TableReader:
    def __init__(
        self, source: SourceFile, table: Table, layout: FileLayout, options: ReadOptions, notes: Notes
    ):
        self.source, self.layout, self.notes = source, layout, notes
        table = with_tag_columns(table)
        self.export = find_export(table.keys)
        table = _only_readings(table, self.export, notes)
        time = find_time(table, self.export, layout)
        self.times = TableTimes(table, time, layout, options, notes)
        self.table = self.times.table
        # A Finland file's name says which node it is, even where its `nodeid` changes.
        self.one_sensor = layout.one_sensor or bool(source.finland)
        seconds = None if self.one_sensor else self.times.stamps.seconds
        self.columns = find_columns(self.table, self.export, time, seconds)
        if source.finland:
            self.columns = replace(self.columns, device=None)

    def tracks(self) -> list[FileTrack]:
        devices = defaultdict(list)
        for series in find_series(self.source, self.times, self.columns, self.export, self.notes):
            devices[series.room, series.device].append(series)
        tracks: list[FileTrack] = []
        for (_, device), its_series in devices.items():
            names = [(series.name, series.unit) for series in its_series]
            headings = read_headings(names, self.export.entities, one_device=bool(device))
            tracks += map(self._track, its_series, headings)
        return tracks

    def _track(self, series: TableSeries, heading: Heading) -> FileTrack:
        said = self.layout.said_of(series.key)
        room, node = self._place(series, heading, said)
        heading = self._as_said(heading, said, series.left_out, node)
        meaning = Meaning(
            self.source.name, series.key, room, node, heading.channel, heading.unit, heading.left_out
        )
        if heading.left_out:
            return FileTrack(meaning, series.rows, np.empty(0), evidence(heading))
        text = self.table.columns[series.column].take(series.rows.places)
        cells = Cells(meaning.file, meaning.key, text, series.rows.lines)
        telling = heading.quantity if heading.unit in ("", "ppm") or heading.quantity != "co2" else ""
        numbers = read_numbers(cells, lambda: self._decimal_mark, "" if self.layout.decimal else telling)
        if not said.channel:
            heading = given_values(heading, numbers.values)
        heading = replace(heading, unit=heading.unit or numbers.unit)
        left_out = "" if said.use else heading.left_out
        left_out = left_out or why_no_readings(heading, cells, numbers, said, self.notes)
        unit, values = (
            (heading.unit, numbers.values) if left_out else converted(heading, cells, numbers, self.notes)
        )
        on_change = self.export.on_change if self.layout.on_change is None else self.layout.on_change
        if on_change and self.columns.quantity is None:
            # In a wide table, a blank is another column's change.
            values = values[np.maximum.accumulate(np.where(cells.matching("."), np.arange(len(values)), 0))]
        return FileTrack(
            replace(meaning, channel=heading.channel, unit=unit, left_out=left_out),
            series.rows,
            values,
            evidence(heading, numbers.values[:: len(values) // 1000 + 1]),
            qualifier=slug(read_heading(series.name).owner).removeprefix(slug(node)).strip("_"),
            asked_for=bool(said.use),
            placed=bool(said.room or self.layout.room or series.room or self.source.finland),
            one_sensor=self.one_sensor,
            on_change=on_change,
            means=self.export.means,
        )

    def _place(self, series: TableSeries, heading: Heading, said: SeriesLayout) -> tuple[str, str]:
        # A bare number, as in co2_2, is no name by itself.
        base = series.device or (self.source.node if heading.owner.isdigit() else "")
        named = "_".join(part for part in (base, heading.owner) if part)
        room = said.room or self.layout.room or series.room or self.source.room
        node = said.node or self.layout.node or named or self.source.node
        return _NOT_IN_NAMES.sub("-", room), _NOT_IN_NAMES.sub("-", node)

    def _as_said(self, heading: Heading, said: SeriesLayout, ruled_out: str, node: str) -> Heading:
        """The heading as the table's form and the layout correct it."""
        why = ruled_out or heading.left_out
        if not why and OUTDOORS.search(node.lower()):
            why = exclusions.OUTDOOR_AIR
        if not why and heading.channel == "co2" and _is_of_a_gas_sensor(f"{node.lower()} {heading.stem}"):
            why = exclusions.ESTIMATED_CO2
        if not why and self.export.from_devices and not heading.is_known:
            why = exclusions.UNKNOWN
        if why == exclusions.HEAD_COUNT:
            heading = replace(heading, channel="people")
        if said.channel and said.channel.lower() != heading.channel:
            named = read_heading(said.channel)
            heading, why = (
                replace(heading, channel=said.channel.lower(), quantity=named.quantity),
                named.left_out,
            )
        if said.use or (said.channel and why not in FLATTERING):
            why = ""
        unit = units.spelling(said.unit or "") or heading.unit
        return replace(heading, unit=unit, left_out="corrfl.toml says so" if said.use is False else why)

    @cached_property
    def _decimal_mark(self) -> str | None:
        shown = self.layout.decimal or shown_mark([self.table.columns[at] for at in self.columns.readings])
        has_commas = any(self.table.cells(at).matching(r"^[-+]?\d+,\d").any() for at in self.columns.readings)
        return shown or (None if has_commas or self.table.separator == ";" else ".")


def _is_of_a_gas_sensor(name: str) -> bool:
    return bool(VOC_CHIPS.search(name) and not CO2_CHIPS.search(name))


def _only_readings(table: Table, export: Export, notes: Notes) -> Table:
    for key, wanted in export.only.items():
        if (at := table.find(key)) is not None and (
            kept := np.asarray(pc.equal(table.columns[at], wanted))
        ).any():
            notes.dropped(
                table.file, f"{table.names[at]!r} is not {wanted!r}", table.lines[~kept], warn=False
            )
            table = table.take(np.flatnonzero(kept))
    return table
