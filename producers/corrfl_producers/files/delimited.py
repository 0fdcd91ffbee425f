"""Reading a CSV file with any separator, and finding its header under whatever title it has."""

import csv
import io
import re
from dataclasses import dataclass, replace
from itertools import islice, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from corrfl_producers.files import limits
from corrfl_producers.files.notes import Note, Notes, is_few
from corrfl_producers.files.stamps import TIME_NAME, looks_like_time
from corrfl_producers.files.tables import NotATable, Table, check_shape
from corrfl_producers.vocabulary.headings import read_heading
from corrfl_producers.vocabulary.profiles import PROFILES
from corrfl_producers.vocabulary.units import UNIT
from corrfl_schemas.errors import InputError

ENCODINGS = ["utf-8", "windows-1252", "latin-1"]
"""These are tried in order, unless a byte-order mark says UTF-16 or UTF-32."""
SNIFFED_CHARS = 16_384
SEPARATORS = ",;\t|"
SEARCHED_LINES = 100
ENOUGH_ROWS = 15
"""The search for the header ends after this many rows with times. No title has so many."""
PADDING = " \t\"'\u00a0\u202f\ufeff\u200b"
_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d)?( ?[AaPp][Mm])?")
LONG_TABLE_NAME = re.compile(r"entity_id|state|_?value|quantity|property|unit", re.IGNORECASE)
_UNIT_CELL = re.compile(rf"[(\[]?({UNIT}|[cfk]|utc)[)\]]?", re.IGNORECASE)


@dataclass(frozen=True)
class _Header:
    separator: str
    names: list[str]
    lines: int
    """How many lines come before the rows."""
    score: tuple[int, int]
    """How many of the names are understood, and how many rows follow."""


def read_delimited(file: str, data: bytes, notes: Notes) -> Table:
    text, starts = _sections(_decoded(data).replace("\0", "").replace("\r\n", "\n").replace("\r", "\n"))
    tables, lines_above = [], 0
    for start, end in pairwise([*starts, len(text)]):
        _check_width(file, text, start)
        first_lines = list(islice(io.StringIO(text[start : min(end, start + limits.MIB)]), SEARCHED_LINES))
        if header := _find_header(first_lines):
            body = text[start + sum(map(len, first_lines[: header.lines])) : end].encode()
            table = _read_rows(file, replace(header, lines=lines_above + header.lines), body, notes)
            tables.append(replace(table, title="".join(first_lines[: header.lines - 1])))
        elif end == len(text) and not tables:
            raise NotATable(_why_no_table(file, first_lines, data))
        else:
            notes.append(Note(file, "a table here has no rows with times", line=lines_above + 1))
        lines_above += text.count("\n", start, end)
    return tables[0] if len(tables) == 1 else _stacked(tables)


def _decoded(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        from bs4.dammit import UnicodeDammit  # It is slow to import, and few files need it.

        return UnicodeDammit(data, user_encodings=ENCODINGS).unicode_markup or ""


def _check_width(file: str, text: str, start: int) -> None:
    """Refuse too many columns before the header is searched for, which takes long over so many names."""
    for match in islice(re.compile(r".+").finditer(text, start), SEARCHED_LINES):
        if len(line := match[0]) > limits.MAX_COLUMNS and not line.startswith(("{", "[")):
            columns = 1 + max(map(re.sub(r'"[^"]*"', "", line).count, SEPARATORS))
            if columns > limits.MAX_COLUMNS:
                check_shape(file, text.rstrip().count("\n", match.start()), columns)


def _sections(text: str) -> tuple[str, list[int]]:
    """Blank the text's annotations. Return it, and the offsets at which a table with a new header starts."""
    for profile in PROFILES:
        if profile.annotation and re.search(rf"(?m)^{profile.annotation}", text[:SNIFFED_CHARS]):
            text = re.sub(rf"(?m)^{profile.annotation}.*", "", text)
        if profile.header and re.search(rf"(?m)^{profile.header}", text[:SNIFFED_CHARS]):
            headers = re.finditer(rf"(?m)^{profile.header}.*", text)
            return text, [0, *(new.start() for old, new in pairwise(headers) if new[0] != old[0])]
    return text, [0]


def _stacked(tables: list[Table]) -> Table:
    """Join tables one below the other. A column that one of them lacks is blank there."""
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
    if not _has_times(lines):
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


def _read_rows(file: str, header: _Header, body: bytes, notes: Notes) -> Table:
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
    return _with_mended_rows(table, ragged, notes)


def _with_mended_rows(table: Table, ragged: dict[int, str], notes: Notes) -> Table:
    """Put back the rows that only lack, or only add, empty cells at their end."""
    width = len(table.names)
    rows = {line: _split_line(text.replace("\n", " "), table.separator) for line, text in ragged.items()}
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


def _split_line(line: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:  # One cell is over the module's limit of length.
        cells = line.split(separator)
    return [cell.strip(PADDING) for cell in cells]


def _find_header(lines: list[str]) -> _Header | None:
    """Among a file's first `lines`, find the line of names that best heads rows with times."""
    sample = "".join(lines)
    headers = [header for sep in SEPARATORS if sep in sample for header in _candidates(lines, sep)]
    return max(headers, key=lambda header: header.score, default=None)


def _has_times(lines: list[str]) -> bool:
    return any(_is_timed(_split_line(line, separator)) for line in lines for separator in SEPARATORS)


def _is_timed(row: list[str]) -> bool:
    return len(row) > 1 and any(looks_like_time(cell) or _CLOCK.fullmatch(cell) for cell in row)


def _candidates(lines: list[str], separator: str) -> list[_Header]:
    rows, timed = [], []
    for line in lines:
        rows.append(row := _split_line(line, separator))
        timed.append(_is_timed(row))
        if sum(timed) == ENOUGH_ROWS:
            break
    worded = {
        at: sum(map(_is_understood, row)) for at, row in enumerate(rows) if not timed[at] and _are_names(row)
    }
    headers = []
    for at, understood in worded.items():
        names, below = rows[at], at + 1
        if below < len(rows) and not timed[below] and any(map(_UNIT_CELL.fullmatch, rows[below])):
            units = map(_UNIT_CELL.fullmatch, rows[below] + [""] * len(names))
            names = [
                f"{name} ({unit[1]})" if unit else name for name, unit in zip(names, units, strict=False)
            ]
            below += 1
        # A title has rows with times below it too, but a better header comes before them.
        rivals = (r for r in worded if r >= below and worded[r] >= understood and rows[r] != rows[at])
        if body := [rows[row] for row in range(below, next(rivals, len(rows))) if timed[row]]:
            headers.append(_Header(separator, _padded_names(names, body), below, (understood, len(body))))
    return headers


def _is_understood(name: str) -> bool:
    return bool(TIME_NAME.search(name) or LONG_TABLE_NAME.fullmatch(name) or read_heading(name).quantity)


def _are_names(row: list[str]) -> bool:
    words = sum(any(map(str.isalpha, cell)) or cell == "%" for cell in row)
    # An index that a data frame wrote has no name, so one word can be a whole header.
    return words >= 2 or (words == 1 and len(row) == 2 and not row[0])


def _padded_names(names: list[str], body: list[list[str]]) -> list[str]:
    """Add blank names for R's row names at the start of each row, or for spare separators at the end."""
    names = [names[0].lstrip("# "), *names[1:]]
    if all(len(row) == len(names) + 1 and row[0].isdigit() and not looks_like_time(row[0]) for row in body):
        return ["", *names]
    spare = min(len(row) for row in body) - len(names)
    return names + [""] * spare if all(not any(row[len(names) :]) for row in body) else names
