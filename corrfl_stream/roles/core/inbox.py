"""The rows of one input that wait for their minutes to close."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from corrfl_schemas.fields import to_iso
from corrfl_schemas.limits import MAX_WAITING_MIN
from corrfl_stream.arrays import Floats, Ints
from corrfl_stream.roles.core.watermarks import Input, Watermarks

CHUNK_MIN = 4096
"""The most minutes that are laid out and closed at once."""
JUMP_MIN = 120
"""A stamp this far ahead of its sender's last is believed only once the next one agrees."""


def has_values(rows: Floats) -> NDArray[np.bool_]:
    """Which rows are not all NaN. Most have their first column, and numpy is slow along short rows."""
    if rows.shape[1] and not np.isnan(rows[:, 0]).any():
        return np.ones(len(rows), bool)
    return np.asarray(~np.isnan(rows).all(axis=1))


def spread(minutes: Ints, values: Floats, start: int, stop: int) -> Floats:
    """A row for each minute from `start` to before `stop`, with NaN where there is none. `minutes` rise."""
    first, last = minutes.searchsorted((start, stop)).tolist()
    if last - first == stop - start:
        return values[first:last]
    dense = np.full((stop - start, *values.shape[1:]), np.nan)
    dense[minutes[first:last] - start] = values[first:last]
    return dense


@dataclass(slots=True)
class Inbox:
    minutes: Ints
    """They rise strictly."""
    values: Floats
    """(minutes, columns)"""
    doubted: tuple[int, Floats] | None = None
    """A minute and its row, whose stamp jumped far ahead, and which wait for the next row to agree."""
    taken: int = 0
    late: int = 0
    """The counts of rows that were kept, and of those for a minute that was closed or already had one."""

    @classmethod
    def empty(cls, columns: int) -> "Inbox":
        return cls(np.empty(0, np.int64), np.empty((0, columns)))

    def admit(self, minutes: Ints, values: Floats, watermarks: Watermarks, source: Input) -> list[str]:
        """Take rows in the order sent, moving the input's watermark. Returns the reason for each refusal."""
        if len(self.minutes) + len(minutes) > MAX_WAITING_MIN:
            return [f"over {MAX_WAITING_MIN} minutes of this input already wait for the others"]
        refusals: list[str] = []
        passed = max(source.watermark, watermarks.frontier) - 1
        latest = minutes.item() if len(minutes) == 1 else int(minutes.max())
        beyond = watermarks.end is not None and latest >= watermarks.end
        if (
            self.doubted
            or beyond
            or (latest > passed + JUMP_MIN and np.diff(minutes, prepend=passed).max() > JUMP_MIN)
        ):
            rows = self._believed(
                list(zip(minutes.tolist(), values, strict=True)), passed, watermarks.end, refusals
            )
            if not rows:
                return refusals
            minutes, values = np.array([minute for minute, _ in rows]), np.array([row for _, row in rows])
            latest = int(minutes.max())
        source.watermark = max(source.watermark, latest + 1)
        self.add(minutes, values, watermarks.frontier)
        return refusals

    def _believed(
        self, rows: list[tuple[int, Floats]], passed: int, end: int | None, refusals: list[str]
    ) -> list[tuple[int, Floats]]:
        """The rows whose stamps can be right. `passed` is the last minute that the input has passed."""
        believed = []
        for minute, row in rows:
            if end is not None and minute >= end:
                refusals.append(f"{to_iso(minute)} is past the end of the replay")
                continue
            if self.doubted and minute > passed and minute != self.doubted[0]:
                if self.doubted[0] - minute <= JUMP_MIN:
                    believed.append(self.doubted)
                    passed = max(passed, self.doubted[0])
                else:
                    refusals.append(
                        f"{to_iso(self.doubted[0])} is far ahead of the stamps before and after it"
                    )
                self.doubted = None
            if minute <= passed + JUMP_MIN:
                believed.append((minute, row))
                passed = max(passed, minute)
            elif not self.doubted:
                self.doubted = (minute, row)
        return believed

    def add(self, minutes: Ints, values: Floats, frontier: int) -> None:
        """Keep the first row of each minute that is still open. A row of NaN is only a progress mark."""
        if len(minutes) == 1 and not len(self.minutes):
            # Nearly every live record comes this way, and numpy would take ten times as long.
            if all(map(math.isnan, values[0].tolist())):
                return
            if minutes.item() < frontier:
                self.late += 1
            else:
                self.minutes, self.values = minutes.astype(np.int64), values.astype(float)
                self.taken += 1
            return
        real = has_values(values)
        fresh = real & (minutes >= frontier)
        if not fresh.all():
            minutes, values = minutes[fresh], values[fresh]
        before = len(self.minutes)
        self.minutes = np.concatenate((self.minutes, minutes))
        self.values = np.concatenate((self.values, values))
        if len(self.minutes) > 1 and (self.minutes[1:] <= self.minutes[:-1]).any():
            self.minutes, first = np.unique(self.minutes, return_index=True)
            self.values = self.values[first]
        added = len(self.minutes) - before
        self.taken += added
        self.late += int(np.count_nonzero(real)) - added

    def clear(self) -> None:
        self.minutes, self.values, self.doubted = self.minutes[:0], self.values[:0], None

    def first(self, at_most: int) -> int:
        """The first minute that has a row, or `at_most` if that is sooner."""
        return min(self.minutes.item(0), at_most) if len(self.minutes) else at_most

    def between(self, start: int, stop: int) -> Floats:
        return spread(self.minutes, self.values, start, stop)

    def drop_before(self, minute: int) -> None:
        kept = self.minutes.searchsorted(minute)
        self.minutes, self.values = self.minutes[kept:], self.values[kept:]
