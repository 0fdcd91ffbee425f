"""What was dropped or assumed while reading, and why."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Note:
    where: str
    """A file or a room."""
    what: str
    rows: int = 0
    """How many rows or values were dropped."""
    line: int | None = None
    """The line of the first row that was dropped."""
    warn: bool = True
    """Whether every command warns of it. Otherwise only `corrfl inspect` shows it."""

    def __str__(self) -> str:
        place = self.where if self.line is None else f"{self.where}, line {self.line}"
        return f"{place}: {self.what}" + (f" ({self.rows:,} dropped)" if self.rows else "")


class Notes(list[Note]):
    def dropped(self, file: str, why: str, lines: NDArray[np.int32], warn: bool = True) -> None:
        if len(lines):
            self.append(Note(file, why, len(lines), int(lines.min()), warn))


def is_few(bad: int, among: int) -> bool:
    """Whether so few bad rows are damage to skip. More would mean that the file was misunderstood."""
    return (bad <= max(2, among // 100) and 2 * bad < among) or bad == 0
