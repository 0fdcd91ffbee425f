"""Reading a column of dates and times, however they are written, as seconds."""

import re
from dataclasses import dataclass, replace
from datetime import date
from typing import get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from corrfl_producers.files.tables import Cells, Mask, as_numpy, distinct
from corrfl_producers.files.zones import stated_offsets_s
from corrfl_producers.options import DateOrder

MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"(?:{'|'.join(MONTHS)})[a-z]*\.?"
DATE = (
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?(?:[-/]|\. ?)\d\d?(?:[-/]|\. ?)(?:\d{4}|\d\d)"
    rf"|\d\d?(?:st|nd|rd|th|\.)?[-/ ]?{_MONTH}[-/ ,]*(?:\d{{4}}|\d\d)"
    rf"|{_MONTH}[- ]\d\d?(?:st|nd|rd|th)?[-, ]+\d{{4}}|\d{{4}}[- ]{_MONTH}[- ]\d\d?)"
)
"""A pattern, to be matched without regard to case."""
SERIAL = r"[3-6]\d{4}"
"""A spreadsheet's count of days."""
SPREADSHEET_DAY_OF_1970 = 25569
MIDNIGHT_GAP_S = 2 * 3600
_EPOCH = date(1970, 1, 1).toordinal()
TIME_NAME = re.compile(
    r"time|date|stamp|epoch|unix|recorded|last_(changed|updated|seen)|_at$|^(ts?|utc)$"
    r"|zeit|datum|aika|tijd|fecha",
    re.IGNORECASE,
)
CLOCK = (
    r"(?P<hour>\d{1,2})[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d)(?:[.,]\d+)?)?"
    r"[ \x{202f}]*(?P<half>[ap]\.? ?m\.?)? *"
    r"\(?(?P<zone>[a-z]{1,4}|(?:utc|gmt)? ?[-+]\d\d?(?::?\d\d)?)?\)?"
)
CLOCK_FIRST = rf"^(\d\d?:\d\d(?::\d\d)?(?: ?[AaPp][Mm])?),? ((?i:{DATE}))$"
_STAMP = rf"(?i)^(?P<date>.*?\d)(?:(?:t|_|,? +(?:at |klo |- )?|\. ){CLOCK})?$"
_DAY, _OFFSET = r"((?:19|20)\d\d)(\d\d)(\d\d)[Tt_ ]?", r"([Zz]|[-+]\d\d:?\d\d)?"
_RESPELLINGS = {
    rf"^{_DAY}(\d\d):?(\d\d){_OFFSET}$": r"\1-\2-\3 \4:\5\6",
    rf"^{_DAY}(\d\d):?(\d\d):?(\d\d){_OFFSET}$": r"\1-\2-\3 \4:\5:\6\7",
    # As `date` and C's ctime write it: Mon Mar 11 08:00:00 UTC 2024.
    r"^\w{3} (\w{3}) +(\d\d?) (\d\d:\d\d:\d\d(?: [AP]M)?(?: [A-Z]{3,4})?) (\d{4})$": r"\1 \2 \4 \3",
    CLOCK_FIRST: r"\2 \1",
    # JavaScript and Project Haystack write the zone's name after its offset.
    r"^([\w :.-]+:\d\d(?:\.\d+)?(?: GMT)?[-+]\d\d:?\d\d) \(?[A-Za-z_ ]+\)?$": r"\1",
}
"""Other forms of a time, and how each becomes a date and then a time of day."""
_SERIAL = SERIAL + r"[.,]\d{3,}"
_UNIX = r"1\d{9}(\d{3}){0,3}([.,]\d+)?|1[.,]\d+e\+?(09|9|12|15|18)"
_TIME_LIKE = re.compile("|".join([rf"(?:{DATE})(?:[t_, ][^;|\t]*)?", _UNIX, _SERIAL, *_RESPELLINGS]), re.I)
LAST_SECOND = 253_402_000_000
"""Late in the year 9999."""


@dataclass(frozen=True)
class Stamps:
    seconds: NDArray[np.float64]
    """Seconds since 1970, or NaN where the cell holds no time."""
    local: Mask
    """True where the cell gives no zone, so that `seconds` is a wall clock's time."""

    def take(self, rows: NDArray[np.intp]) -> "Stamps":
        return Stamps(self.seconds[rows], self.local[rows])

    def shifted(self, offsets_s: NDArray[np.float64]) -> "Stamps":
        """Convert the wall clock's times to UTC, except where the offset is NaN."""
        known = self.local & ~np.isnan(offsets_s)
        return Stamps(self.seconds - np.where(known, offsets_s, 0), self.local & ~known)


def looks_like_time(cell: str) -> bool:
    return len(cell) < 80 and _TIME_LIKE.fullmatch(cell) is not None


def read_stamps(cells: Cells, date_order: DateOrder | None, zone: str | None) -> Stamps:
    """`zone` only settles what an abbreviation in the cells means. Times without one stay a wall clock's."""
    sample = [cell for cell in cells.text[:100].to_pylist() if cell]
    if 2 * sum(any(re.match(form, cell) for form in _RESPELLINGS) for cell in sample) > len(sample):
        spelled = cells.text
        for form, usual in _RESPELLINGS.items():
            spelled = pc.replace_substring_regex(spelled, form, usual)
        return _read_written(replace(cells, text=spelled), date_order, zone)
    if 2 * sum(bool(re.fullmatch(r"[\d.,]+([eE]\+?\d+)?", cell)) for cell in sample) > len(sample):
        return _read_counts(cells)
    for utc in ("UTC", None):
        try:
            cells.text[:100].cast(pa.timestamp("us", utc))  # A cast that fails takes long over each row.
            micros = cells.text.cast(pa.timestamp("us", utc)).cast(pa.int64())
        except pa.ArrowInvalid:
            continue
        return Stamps((as_numpy(micros) // 10**6).astype(np.float64), np.full(len(micros), utc is None))
    return _read_written(cells, date_order, zone)


def _read_counts(cells: Cells) -> Stamps:
    """Read Unix time, in seconds down to nanoseconds, or a spreadsheet's count of days."""
    try:
        counts = as_numpy(cells.text.cast(pa.int64())).astype(np.float64)
    except pa.ArrowInvalid:
        if (rounded := cells.matching(r"^\d[.,]\d{1,5}[eE]")).mean() > 0.5:
            problem = "is a time that a spreadsheet has rounded. Export the file again."
            raise cells.refusal(rounded, problem) from None
        numeric = cells.matching(r"^\d+([.,]\d*)?([eE]\+?\d+)?$")
        pointed = pc.replace_substring(cells.text, ",", ".")
        counts = np.asarray(pc.if_else(numeric, pointed, None).cast(pa.float64()))
    if np.nanmedian(counts[:1000]) < 100_000:
        seconds, local = np.round((counts - SPREADSHEET_DAY_OF_1970) * 86400), True
    else:
        per_second = np.select([counts > 1e17, counts > 1e14, counts > 1e11], [1e9, 1e6, 1e3], 1)
        seconds, local = np.floor(counts / per_second), False
    return Stamps(np.where(seconds < LAST_SECOND, seconds, np.nan), np.full(len(counts), local))


def _read_written(cells: Cells, date_order: DateOrder | None, zone: str | None) -> Stamps:
    """Read a date, then perhaps a time of day and a zone. Each different value of a part is parsed once."""
    parts = pc.extract_regex(pc.replace_substring(cells.text, "\xa0", " "), _STAMP)

    def part(name: str) -> pa.StringArray:
        return pc.struct_field(parts, name).fill_null("")

    def each(name: str, meaning: dict[str, float] | None = None) -> NDArray[np.float64]:
        texts, places = distinct(pc.utf8_lower(part(name)))
        return np.array([meaning[text[:1]] if meaning else float(text or 0) for text in texts])[places]

    hour, minute, second = each("hour"), each("minute"), each("second")
    half = each("half", {"": -1, "a": 0, "p": 12})
    hour = np.where((half >= 0) & (hour <= 12), hour % 12 + half, hour)
    clock_s = hour * 3600 + minute * 60 + second
    clock_s[(clock_s > 86400) | (minute > 59) | (second > 60)] = np.nan
    days = _read_dates(cells, part("date"), clock_s, date_order)
    wall = Stamps(days * 86400 + clock_s, np.ones(len(days), bool))
    return wall.shifted(stated_offsets_s(cells, part("zone"), wall.seconds, zone))


def _read_dates(
    cells: Cells, dates: pa.StringArray, clock_s: NDArray[np.float64], order: DateOrder | None
) -> NDArray[np.float64]:
    """Return days since 1970, or NaN. `order` counts only where the dates themselves allow several."""
    texts, places = distinct(dates)
    day_first, month_first, year_first = (
        np.array([_day(text.lower(), each) for text in texts])[places] for each in get_args(DateOrder)
    )
    dated = ~np.isnan(day_first) | ~np.isnan(month_first)
    if order in (None, "year") and not np.isnan(year_first[dated]).any():
        others_leap = min(map(_usual_step_days, (day_first, month_first))) >= 28
        if order == "year" or (_usual_step_days(year_first) <= 7 and others_leap):
            return year_first
    order = None if order == "year" else order
    only_day, only_month = (
        np.isnan(b) & ~np.isnan(a) for a, b in ((day_first, month_first), (month_first, day_first))
    )
    if only_day.any() and only_month.any():
        other = cells.lines[only_day.argmax()]
        problem = f"has the month first, but line {other} has the day first. Use one order."
        raise cells.refusal(only_month, problem)
    if only_day.any() or only_month.any():
        return day_first if only_day.any() else month_first
    differ = (day_first != month_first) & ~np.isnan(day_first)
    if differ.any() and order is None:
        by_day, by_month = (_runs_through_midnight(days, clock_s) for days in (day_first, month_first))
        order = None if by_day == by_month else "day" if by_day else "month"
    # No country that writes dates with points puts the month first.
    if differ.any() and order is None and "." not in texts[places[differ.argmax()]]:
        problem = "could have the day or the month first. Give --date-order day or --date-order month."
        raise cells.refusal(differ, problem)
    return month_first if order == "month" else day_first


def _usual_step_days(days: NDArray[np.float64]) -> float:
    """The median step between dates. Read with the day first, 24/03/11 and 24/03/12 are a year apart."""
    steps = np.diff(np.unique(days[~np.isnan(days)]))
    return float(np.median(steps)) if len(steps) else np.inf


def _runs_through_midnight(days: NDArray[np.float64], clock_s: NDArray[np.float64]) -> bool:
    """Whether the readings go on from some day into the next. The wrong order puts a month between them."""
    seconds = np.unique((days * 86400 + clock_s)[~np.isnan(days + clock_s)])
    steps_s = np.diff(seconds)
    return bool(((np.diff(seconds // 86400) == 1) & (steps_s <= MIDNIGHT_GAP_S)).any())


def order_in_header(name: str) -> DateOrder | None:
    """Find the order of a date's parts in a column's name, as in Aranet4's Time(DD/MM/YYYY H:mm:ss)."""
    if re.search(r"(?i)(?<![-/.a-z])dd?[-/.]mm?[-/.]y", name):
        return "day"
    if re.search(r"(?i)(?<![-/.a-z])yy[-/.]mm?[-/.]d", name):
        return "year"
    return "month" if re.search(r"(?i)(?<![-/.a-z])mm?[-/.]dd?[-/.]y", name) else None


def _day(text: str, order: DateOrder) -> float:
    if re.fullmatch(SERIAL, text):
        return int(text) - SPREADSHEET_DAY_OF_1970
    if not re.fullmatch(DATE, text):
        return np.nan
    numbers = [int(number) for number in re.findall(r"\d+", text)]
    if named := re.search("|".join(MONTHS), text):
        month = MONTHS.index(named[0]) + 1
        day, year = numbers[::-1] if numbers[0] > 31 or order == "year" else numbers
    elif order == "year" or re.search(r"\d{4}[-/.]", text):
        year, month, day = numbers
    else:
        day, month, year = numbers if order == "day" else (numbers[1], numbers[0], numbers[2])
    year += 2000 if year < 69 else 1900 if year < 100 else 0
    try:
        return date(year, month, day).toordinal() - _EPOCH
    except ValueError:
        return np.nan
