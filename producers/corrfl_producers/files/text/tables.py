"""A file as columns of text, with the line of each row."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corrfl_producers.files import limits
from corrfl_producers.files.text.cells import Cells
from corrfl_producers.vocabulary.words import slug
from corrfl_schemas.errors import InputError


class NotATable(InputError):
    """The file has no header over rows with times."""


@dataclass(frozen=True)
class Table:
    file: str
    names: list[str]
    columns: list[pa.StringArray]
    """Trimmed, and never null."""
    lines: NDArray[np.int32]
    separator: str = ","

    @cached_property
    def keys(self) -> list[str]:
        return [column_key(name) for name in self.names]

    def find(self, *keys: str) -> int | None:
        return next((self.keys.index(key) for key in keys if key in self.keys), None)

    def cells(self, column: int) -> Cells:
        return Cells(self.file, self.names[column], self.columns[column], self.lines)

    def take(self, rows: NDArray[np.intp]) -> Self:
        return replace(self, columns=[column.take(rows) for column in self.columns], lines=self.lines[rows])


def column_key(name: str) -> str:
    """A name without case or separators."""
    return slug(name).replace("_", "")


def check_shape(file: str, rows: int, columns: int) -> None:
    if columns > limits.MAX_COLUMNS or rows * columns > limits.MAX_CELLS:
        raise InputError(
            f"{file} has {rows:,} rows of {columns:,} columns; the limits are {limits.MAX_COLUMNS:,} columns "
            f"and {limits.MAX_CELLS:,} cells. Split it by room or by month."
        )
