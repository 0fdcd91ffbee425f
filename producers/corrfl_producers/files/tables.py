"""A file's table as columns of text, with the line that each row came from."""

import re
import unicodedata
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from corrfl_producers.files import limits
from corrfl_producers.vocabulary.words import slug
from corrfl_schemas.errors import InputError

Mask = NDArray[np.bool_]
_PAIR = re.compile(r'([\w.-]{1,100})\s*[=:]\s*(?:"([^"]*)"|((?:\\.|[^,}])*))')
_TAGGED = re.compile(r"([^{]*)\{(.*)\}")


@dataclass(frozen=True)
class Cells:
    file: str
    name: str
    text: pa.StringArray
    lines: NDArray[np.int32]

    def take(self, rows: NDArray[np.intp]) -> Self:
        return replace(self, text=take(self.text, rows), lines=self.lines[rows])

    def matching(self, pattern: str) -> Mask:
        return as_numpy(pc.match_substring_regex(self.text, pattern))

    def refusal(self, rows: Mask, problem: str) -> InputError:
        """Make the error for the first of `rows`, naming the file, the line and the value."""
        row = int(rows.argmax())
        return InputError(f"{self.file}, line {self.lines[row]}: {self.text[row].as_py()[:60]!r} {problem}")


def as_numpy(array: pa.Array) -> NDArray[Any]:
    """Convert numbers or booleans, with NaN for null. pyarrow's own way imports pandas: 0.2 s and 50 MB."""
    if array.type == pa.bool_():
        return as_numpy(array.cast(pa.uint8())).view(bool)
    buffer, start = array.buffers()[1] or b"", array.offset
    values = np.frombuffer(buffer, str(array.type), start + len(array))[start:]
    return np.where(as_numpy(array.is_null()), np.nan, values) if array.null_count else values


def take(text: pa.StringArray, rows: NDArray[np.integer]) -> pa.StringArray:
    """Select rows, as `text.take` does, but without making pyarrow import pandas."""
    indices = pa.py_buffer(np.ascontiguousarray(rows, np.int64))
    return text.take(pa.Array.from_buffers(pa.int64(), len(rows), [None, indices]))


def distinct(text: pa.StringArray) -> tuple[list[str], NDArray[np.int32]]:
    """Return the different texts in order of appearance, and each row's index into them."""
    encoded = text.dictionary_encode()
    return encoded.dictionary.to_pylist(), as_numpy(encoded.indices)


def rough_numbers(text: pa.StringArray) -> NDArray[np.float64]:
    """Read the number that each cell starts with, or NaN. This is enough to judge a column, not to use it."""
    found = pc.extract_regex(text, r"^(?P<number>-?\d{1,18}(?:[.,]\d{1,18})?)(?:$|[^-\d:/.,])")
    return as_numpy(pc.replace_substring(pc.struct_field(found, "number"), ",", ".").cast(pa.float64()))


def one_spelling(names: pa.StringArray) -> pa.StringArray:
    """Give names that differ only in case, Unicode form or a full stop their commonest spelling."""
    spellings, places = distinct(names)
    keys = [unicodedata.normalize("NFKC", name).casefold().rstrip(".") for name in spellings]
    commonest = {keys[at]: spellings[at] for at in np.argsort(np.bincount(places), kind="stable")}
    return pa.array([commonest[key] for key in keys], pa.string()).take(places)


class NotATable(InputError):
    """The file has no header over rows with times."""


@dataclass(frozen=True)
class Table:
    file: str
    names: list[str]
    columns: list[pa.StringArray]
    """The cells are trimmed, and never null."""
    lines: NDArray[np.int32]
    separator: str = ","
    title: str = ""
    """The lines above the header."""

    @cached_property
    def keys(self) -> list[str]:
        return [column_key(name) for name in self.names]

    def find(self, *keys: str) -> int | None:
        return next((self.keys.index(key) for key in keys if key in self.keys), None)

    def cells(self, column: int) -> Cells:
        return Cells(self.file, self.names[column], self.columns[column], self.lines)

    def take(self, rows: NDArray[np.intp]) -> Self:
        return replace(self, columns=[take(column, rows) for column in self.columns], lines=self.lines[rows])


def column_key(name: str) -> str:
    """A name without case or separators."""
    return slug(name).replace("_", "")


def check_shape(file: str, rows: int, columns: int) -> None:
    if columns > limits.MAX_COLUMNS or rows * columns > limits.MAX_CELLS:
        raise InputError(
            f"{file} has {rows:,} rows of {columns:,} columns; the limits are {limits.MAX_COLUMNS:,} columns "
            f"and {limits.MAX_CELLS:,} cells. Split it by room or by month."
        )


def read_tags(text: str) -> dict[str, str]:
    """Parse InfluxDB's device=a,room=b, and Grafana's device="a", room: b."""
    pairs = _PAIR.findall(text)
    return {key: quoted or re.sub(r"\\(.)", r"\1", bare).strip(' "') for key, quoted, bare in pairs}


def split_tags(name: str) -> tuple[str, dict[str, str]]:
    """Split a column's name from the {tags} at its end."""
    match = _TAGGED.fullmatch(name)
    return (match[1].strip(), read_tags(match[2])) if match else (name, {})


def with_tag_columns(table: Table) -> Table:
    """Give each tag in a column called `tags` a column of its own."""
    at = table.find("tags")
    if at is None:
        return table
    texts, places = distinct(table.columns[at])
    tags = [read_tags(text) if "=" in text else {} for text in texts]
    names = list(dict.fromkeys(name for row in tags for name in row))
    check_shape(table.file, len(table.lines), len(table.names) + len(names))
    columns = [pa.array([row.get(name, "") for row in tags], pa.string()).take(places) for name in names]
    # InfluxDB 1 calls the measurement `name`, which elsewhere is a device's.
    old = ["_measurement" if name == "name" and names else name for name in table.names]
    return replace(table, names=[*old, *names], columns=[*table.columns, *columns])
