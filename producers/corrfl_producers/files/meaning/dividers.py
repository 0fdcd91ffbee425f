"""Finding the columns, of whatever name, that divide a table's rows among several sensors.

A status or a remark also changes from row to row. But it labels stretches of one series, while a divider's
values each have a series of their own over the same time.
"""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from corrfl_producers.files.text.cells import Mask, distinct, one_spelling, rough_numbers
from corrfl_producers.files.text.tables import Table
from corrfl_producers.vocabulary.states import STATES
from corrfl_producers.vocabulary.words import slug

ROOM_NAME = re.compile(r"(room|raum|office)_?(id|name|number|no|nr|code)?$")
_DEVICE_NAME = re.compile(
    r"(^|_)(id|serial|sn|mac|host|hostname|device|sensor|node|probe|logger|station|meter|monitor|address|addr"
    r"|topic|zone|location|site|place)_?(id|name|number|no|nr|code)?$"
)
_REMARK_NAME = re.compile(r"status|state|quality|flag|remark|note|comment|mode|alarm|level")
MAX_DIVIDER_VALUES = 2000


@dataclass(frozen=True)
class _CodedRows:
    """A table's readings, by series as far as those are known, and in the order of time within each."""

    series: NDArray[np.int64]
    seconds: NDArray[np.float64]
    values: NDArray[np.float64]
    codes: NDArray[np.int32]
    """Each row's text in the column that is tried, as a number."""

    @property
    def switches(self) -> Mask:
        """(n - 1,) where a series goes on under another code."""
        return np.asarray((np.diff(self.series) == 0) & (np.diff(self.codes) != 0))

    def repeated_times(self) -> int:
        return int(((np.diff(self.series) == 0) & (np.diff(self.seconds) == 0)).sum())

    def take(self, order: NDArray[np.intp]) -> "_CodedRows":
        return _CodedRows(self.series[order], self.seconds[order], self.values[order], self.codes[order])


def find_dividers(
    table: Table,
    keys: list[int],
    candidates: list[int],
    lead: int,
    seconds: NDArray[np.float64],
    are_tags: bool,
) -> list[int]:
    """`keys` already divide the rows. `lead` is the column of readings to judge by."""
    most = min(MAX_DIVIDER_VALUES, len(table.lines) // 2)
    candidates = [at for at in candidates if 1 < len(table.columns[at].unique()) <= most]
    if not candidates:
        return []
    filled = np.flatnonzero(np.asarray(pc.not_equal(table.columns[lead], "")))
    values, series = rough_numbers(table.columns[lead]), np.zeros(len(seconds), np.int64)
    for at in keys:
        series = _joined(series, distinct(one_spelling(table.columns[at]))[1])
    order = filled[np.lexsort((seconds[filled], series[filled]))]
    dividers = []
    for at in sorted(candidates, key=lambda at: not _names_sensors(slug(table.names[at]))):
        texts, codes = distinct(one_spelling(table.columns[at]))
        rows = _CodedRows(series, seconds, values, codes).take(order)
        if rows.switches.any() and _divides(rows, slug(table.names[at]), texts, are_tags):
            dividers.append(at)
            series = _joined(series, codes)
            order = filled[np.lexsort((seconds[filled], series[filled]))]
    return dividers


def _joined(series: NDArray[np.int64], codes: NDArray[np.int32]) -> NDArray[np.int64]:
    return np.unique(series * (int(codes.max()) + 1) + codes, return_inverse=True)[1].astype(np.int64)


def _names_sensors(name: str) -> bool:
    return bool(ROOM_NAME.search(name) or _DEVICE_NAME.search(name))


def _divides(rows: _CodedRows, name: str, texts: list[str], are_tags: bool) -> bool:
    if (
        ROOM_NAME.search(name)
        and name not in ("room", "office")
        and not set(map(str.lower, texts)) & set(STATES)
    ):
        return True
    parted = _CodedRows(_joined(rows.series, rows.codes), rows.seconds, rows.values, rows.codes)
    order = np.argsort(parted.series, kind="stable")
    parted = parted.take(order)
    # How often a code comes back after another has had a turn.
    returns = rows.switches.sum() - (
        np.count_nonzero(np.diff(parted.series)) - np.count_nonzero(np.diff(rows.series))
    )
    explained = 1 - parted.repeated_times() / repeats if (repeats := rows.repeated_times()) > 1 else 0
    if are_tags or _names_sensors(name):
        return bool(returns >= 2 or explained >= 0.3)
    if returns < 2 or _REMARK_NAME.search(name):
        return False
    entered = np.append(False, rows.switches)[order]
    regular, leaps = _keeps_its_own_beat(parted, entered), _leaps_at_switches(rows, parted, entered)
    if all(not text or text.lower() in STATES or re.fullmatch(r"[-+\d.,]+", text) for text in texts):
        # It may be a reading itself, so it takes more to show that it is not.
        return regular and (leaps or explained >= 0.95)
    return regular or explained >= 0.3 or (leaps and rows.switches.mean() >= 0.2)


def _keeps_its_own_beat(parted: _CodedRows, entered: Mask) -> bool:
    """Whether a code's rows are as far apart across another's turn as they are otherwise."""
    steps_s = np.where(np.diff(parted.series) == 0, np.diff(parted.seconds), np.nan)
    judged = entered[1:-1] & ~np.isnan(steps_s[1:] + steps_s[:-1])
    even = np.abs(np.diff(steps_s)) <= 0.2 * steps_s[1:]
    return bool(judged.sum() >= 3 and even[judged].mean() >= 0.7)


def _leaps_at_switches(rows: _CodedRows, parted: _CodedRows, entered: Mask) -> bool:
    """Whether the readings differ much more from one code to the next than from a code's own last."""
    across = np.abs(np.diff(rows.values))[rows.switches]
    within = np.abs(np.diff(parted.values))[entered[1:] & (np.diff(parted.series) == 0)]
    across, within = across[~np.isnan(across)], within[~np.isnan(within)]
    return bool(len(across) and len(within) and np.median(across) > 4 * np.median(within))
