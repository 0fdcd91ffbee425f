"""From dates to days, settling whether the day, the month or the year comes first."""

import re
from datetime import date
from typing import get_args

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corrfl_producers.files.text.cells import Cells, distinct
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


def read_dates(
    cells: Cells, dates: pa.StringArray, clock_s: NDArray[np.float64], order: DateOrder | None
) -> NDArray[np.float64]:
    """Days since 1970, or NaN. `order` counts only where the dates themselves allow several."""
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
    """From one date to the next. Read with the day first, 24/03/11 and 24/03/12 are a year apart."""
    steps = np.diff(np.unique(days[~np.isnan(days)]))
    return float(np.median(steps)) if len(steps) else np.inf


def _runs_through_midnight(days: NDArray[np.float64], clock_s: NDArray[np.float64]) -> bool:
    """Whether the readings go on from some day into the next. The wrong order puts a month between them."""
    seconds = np.unique((days * 86400 + clock_s)[~np.isnan(days + clock_s)])
    steps_s = np.diff(seconds)
    return bool(((np.diff(seconds // 86400) == 1) & (steps_s <= MIDNIGHT_GAP_S)).any())


def order_in_header(name: str) -> DateOrder | None:
    """Aranet4 says it there: Time(DD/MM/YYYY H:mm:ss)."""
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
    try:
        return (
            date(year + (2000 if year < 69 else 1900 if year < 100 else 0), month, day).toordinal() - _EPOCH
        )
    except ValueError:
        return np.nan
