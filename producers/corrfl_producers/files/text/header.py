"""Finding a text table's separator and header, under whatever title it has."""

import csv
import re
from dataclasses import dataclass

from corrfl_producers.files.times.stamps import TIME_NAME, looks_like_time
from corrfl_producers.vocabulary.headings import read_heading
from corrfl_producers.vocabulary.units import UNIT

SEPARATORS = ",;\t|"
SEARCHED_LINES = 100
ENOUGH_ROWS = 15
"""More rows with times than any title has."""
PADDING = " \t\"'\u00a0\u202f\ufeff\u200b"
_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d)?( ?[AaPp][Mm])?")
_LONG_TABLE_NAME = re.compile(r"entity_id|state|_?value|quantity|property|unit", re.IGNORECASE)
_UNIT_CELL = re.compile(rf"[(\[]?({UNIT}|[cfk]|utc)[)\]]?", re.IGNORECASE)


@dataclass(frozen=True)
class Header:
    separator: str
    names: list[str]
    lines: int
    """How many lines come before the rows."""
    score: tuple[int, int]
    """Names understood, and rows that follow."""


def split_line(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip(PADDING) for cell in cells]


def find_header(lines: list[str]) -> Header | None:
    """The line of names that best heads rows with times. `lines` are the file's first."""
    sample = "".join(lines)
    headers = [header for sep in SEPARATORS if sep in sample for header in _candidates(lines, sep)]
    return max(headers, key=lambda header: header.score, default=None)


def has_times(lines: list[str]) -> bool:
    return any(_is_timed(split_line(line, separator)) for line in lines for separator in SEPARATORS)


def _is_timed(row: list[str]) -> bool:
    return len(row) > 1 and any(looks_like_time(cell) or _CLOCK.fullmatch(cell) for cell in row)


def _candidates(lines: list[str], separator: str) -> list[Header]:
    rows, timed = [], []
    for line in lines:
        rows.append(row := split_line(line, separator))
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
            headers.append(Header(separator, _fitted(names, body), below, (understood, len(body))))
    return headers


def _is_understood(name: str) -> bool:
    return bool(TIME_NAME.search(name) or _LONG_TABLE_NAME.fullmatch(name) or read_heading(name).quantity)


def _are_names(row: list[str]) -> bool:
    words = sum(any(map(str.isalpha, cell)) or cell == "%" for cell in row)
    # An index that a data frame wrote has no name, so one word can be a whole header.
    return words >= 2 or (words == 1 and len(row) == 2 and not row[0])


def _fitted(names: list[str], body: list[list[str]]) -> list[str]:
    """The names, widened to rows that start with R's unnamed row names or that end in separators."""
    names = [names[0].lstrip("# "), *names[1:]]
    if all(len(row) == len(names) + 1 and row[0].isdigit() and not looks_like_time(row[0]) for row in body):
        return ["", *names]
    spare = min(len(row) for row in body) - len(names)
    return names + [""] * spare if all(not any(row[len(names) :]) for row in body) else names
