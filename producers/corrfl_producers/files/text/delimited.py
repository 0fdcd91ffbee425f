"""From the bytes of a CSV file, with any separator, to a table."""

import io
import re
from dataclasses import replace
from itertools import islice, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from bs4.dammit import UnicodeDammit

from corrfl_producers.files import limits
from corrfl_producers.files.notes import Note, Notes, is_few
from corrfl_producers.files.text.header import (
    PADDING,
    SEARCHED_LINES,
    Header,
    find_header,
    has_times,
    split_line,
)
from corrfl_producers.files.text.tables import NotATable, Table, check_shape
from corrfl_producers.vocabulary.profiles import PROFILES
from corrfl_schemas.errors import InputError

ENCODINGS = ["utf-8", "windows-1252", "latin-1"]
"""Tried in this order where no byte-order mark says UTF-16 or UTF-32."""
SNIFFED_CHARS = 16_384


def read_delimited(file: str, data: bytes, notes: Notes) -> Table:
    decoded = UnicodeDammit(data, user_encodings=ENCODINGS).unicode_markup or ""
    text = decoded.replace("\0", "").replace("\r\n", "\n").replace("\r", "\n")
    del decoded
    text, starts = _sections(text)
    tables, lines_above = [], 0
    for start, end in pairwise([*starts, len(text)]):
        first_lines = list(islice(io.StringIO(text[start : min(end, start + limits.MIB)]), SEARCHED_LINES))
        if header := find_header(first_lines):
            body = text[start + sum(map(len, first_lines[: header.lines])) : end].encode()
            tables.append(_read_rows(file, replace(header, lines=lines_above + header.lines), body, notes))
        elif end == len(text) and not tables:
            raise NotATable(_why_no_table(file, first_lines, data))
        else:
            notes.append(Note(file, "a table here has no rows with times", line=lines_above + 1))
        lines_above += text.count("\n", start, end)
    return tables[0] if len(tables) == 1 else _stacked(tables)


def _sections(text: str) -> tuple[str, list[int]]:
    """The text with its annotations blanked, and where each table with a new header starts."""
    for profile in PROFILES:
        if profile.annotation and re.search(rf"(?m)^{profile.annotation}", text[:SNIFFED_CHARS]):
            text = re.sub(rf"(?m)^{profile.annotation}.*", "", text)
        if profile.header and re.search(rf"(?m)^{profile.header}", text[:SNIFFED_CHARS]):
            headers = re.finditer(rf"(?m)^{profile.header}.*", text)
            return text, [0, *(new.start() for old, new in pairwise(headers) if new[0] != old[0])]
    return text, [0]


def _stacked(tables: list[Table]) -> Table:
    """One table under all their names, blank where one lacks a column."""
    names = list(dict.fromkeys(name for table in tables for name in table.names))
    lines = np.concatenate([table.lines for table in tables])
    check_shape(tables[0].file, len(lines), len(names))
    by_name = [dict(zip(table.names, table.columns, strict=True)) for table in tables]
    blanks = [pa.repeat("", len(table.lines)) for table in tables]
    columns = [
        pa.concat_arrays([own.get(name, blank) for own, blank in zip(by_name, blanks, strict=True)])
        for name in names
    ]
    return replace(tables[0], names=names, columns=columns, lines=lines)


def _why_no_table(file: str, lines: list[str], data: bytes) -> str:
    filled = [line.strip() for line in lines if line.strip()]
    if not data.strip():
        return f"{file} is empty. Export it again, or remove it."
    if filled and not filled[0].replace("\t", "").isprintable():
        return f"{file} is not text or Parquet. Save it as CSV, or remove it."
    if len(filled) <= 1:
        return f"{file} has no rows under its first line. Export it again, or remove it."
    if not has_times(lines):
        return (
            f"{file} has no date and time in rows such as {filled[1][:60]!r}. Time since a logger started "
            "does not say when that was, nor does a date without its year. Add a column of times such as "
            "2024-03-01 09:00, with commas, semicolons or tabs between the cells; or move the file out of "
            "the folder."
        )
    return (
        f"{file}, line 1: found no header above rows with times; it starts {filled[0][:60]!r}. Give it a "
        "line such as timestamp,co2 above rows such as 2024-03-01 09:00,612, with commas, semicolons or tabs "
        "between the cells; or move it out of the folder."
    )


def _read_rows(file: str, header: Header, body: bytes, notes: Notes) -> Table:
    width, line_count = len(header.names), body.count(b"\n") + (not body.endswith(b"\n"))
    check_shape(file, line_count, width)
    ragged: dict[int, str] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        if len(ragged) <= limits.MAX_RAGGED_ROWS:
            ragged[header.lines + row.number] = row.text
        return "skip"

    keys = [str(column) for column in range(width)]
    parsed = pyarrow.csv.read_csv(
        pa.BufferReader(body),
        pyarrow.csv.ReadOptions(column_names=keys, use_threads=False, block_size=len(body) + 1),
        pyarrow.csv.ParseOptions(
            delimiter=header.separator, ignore_empty_lines=False, invalid_row_handler=set_aside
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string()), check_utf8=False),
    )
    if len(ragged) > limits.MAX_RAGGED_ROWS:
        raise InputError(
            f"{file}, line {min(ragged)}: over {limits.MAX_RAGGED_ROWS:,} rows from here do not have the "
            f"header's {width} cells. Export it again with every cell in every row."
        )
    rows = len(parsed) + len(ragged)
    if rows < line_count and body.count(b'"') % 2:
        odd = next(at for at, line in enumerate(io.BytesIO(body), header.lines + 1) if line.count(b'"') % 2)
        raise InputError(f"{file}, line {odd}: a quotation mark is never closed. Close or remove it.")
    lines = np.arange(header.lines + 1, header.lines + 1 + rows, dtype=np.int32)
    columns = [pc.utf8_trim(column.combine_chunks(), PADDING) for column in parsed.columns]
    table = Table(file, header.names, columns, lines, header.separator)
    if not ragged:
        return table
    table = replace(table, lines=lines[~np.isin(lines, list(ragged))])
    if lines[-1] in ragged and not body.endswith(b"\n") and len(ragged) == 1:
        notes.dropped(file, "the last row is cut short", lines[-1:])
        return table
    return _with_ragged(table, ragged, notes)


def _with_ragged(table: Table, ragged: dict[int, str], notes: Notes) -> Table:
    """Put back the rows that only lack, or only add, empty cells at their end."""
    width = len(table.names)
    rows = {line: split_line(text.replace("\n", " "), table.separator) for line, text in ragged.items()}
    too_long = [line for line, row in rows.items() if any(row[width:])]
    if not is_few(len(too_long), len(table.lines) + len(rows)):
        raise InputError(
            f"{table.file}, line {too_long[0]}: {len(rows[too_long[0]])} cells under {width} names. "
            "If its numbers have decimal commas, save it with semicolons between the cells."
        )
    notes.dropped(table.file, "more cells than the header has names", np.array(too_long, np.int32))
    mended = {line: row + [""] * width for line, row in rows.items() if not any(row[width:])}
    columns = [
        pa.concat_arrays([column, pa.array([row[at] for row in mended.values()], pa.string())])
        for at, column in enumerate(table.columns)
    ]
    lines = np.concatenate([table.lines, np.array(list(mended), np.int32)])
    return replace(table, columns=columns, lines=lines).take(np.argsort(lines))
