"""Time zones: finding the one that a file states, and converting a wall clock's times to UTC."""

import re
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from corrfl_producers.files.notes import Note, Notes
from corrfl_producers.files.tables import Cells, Mask, Table, distinct
from corrfl_producers.zones import zone_name
from corrfl_schemas.errors import InputError

ZONE_HOURS: dict[str, float] = (
    {"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2}
    | {"EET": 2, "EEST": 3, "MSK": 3, "SAST": 2, "SGT": 8, "HKT": 8, "JST": 9, "KST": 9, "NZST": 12}
    | {"NZDT": 13, "AWST": 8, "ACST": 9.5, "ACDT": 10.5, "AEST": 10, "AEDT": 11, "ADT": -3, "EST": -5}
    | {"EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "AKST": -9, "AKDT": -8, "HST": -10}
)
AMBIGUOUS_HOURS = {"CST": (-6, 8), "IST": (5.5, 2, 1), "AST": (-4, 3), "BST": (1, 6)}
"""The user's zone chooses among these meanings. Otherwise only one in ZONE_HOURS is assumed."""
_ABBREVIATION = "|".join(name for name in ZONE_HOURS | AMBIGUOUS_HOURS if name != "Z")
_ZONES_IN_WORDS = {
    r"EST/EDT|\bET\b|Eastern Time": "America/New_York",
    r"CST/CDT|\(CT\)|Central Time": "America/Chicago",
    r"MST/MDT|\(MT\)|Mountain Time": "America/Denver",
    r"PST/PDT|\(PT\)|Pacific Time": "America/Los_Angeles",
    r"GMT/BST": "Europe/London",
    r"CET/CEST|MEZ/MESZ": "Europe/Berlin",
    r"EET/EEST": "Europe/Helsinki",
}
_ZONE_NAME = re.compile(r"(?:Africa|America|Asia|Atlantic|Australia|Europe|Indian|Pacific|US|Etc)/[\w/+-]+")
UTC_NAME = re.compile(r"(?i)(?<![a-z])(utc|gmt)( ?[-+]\d\d?(:?\d\d)?)?(?![a-z])|(?<=[a-z])(?-i:UTC|Utc)$")
_OFFSET = rf"[-+]\d\d:?[034][05]|(?:UTC|GMT) ?[-+]\d\d?(?::?\d\d)?|{_ABBREVIATION}"
_IN_HEADER = re.compile(rf"(?<![A-Za-z\d])({_OFFSET}|(?<=[_(])(?i:{_ABBREVIATION})(?=\)?$))(?![A-Za-z\d])")
_ALONE = re.compile(rf"(?i)\W*?({_OFFSET})\W*")
_LABELLED = re.compile(r"(?i)(?:time[ _]?zone|\btz|zeitzone|utc offset|times? (?:are )?in)\b(.{0,200})")
QUARTER_S = 900
"""Clocks change on a quarter of an hour, everywhere."""


def zone_in_table(table: Table, times: Cells) -> str | None:
    """Find a zone's name in the times, in their header, in a column of only one zone, or in the title."""
    at = table.find("timezone", "tz")
    zones = [] if at is None else [zone for zone in table.columns[at].unique()[:3].to_pylist() if zone]
    texts = (*times.text[:1].to_pylist(), times.name, *(zones if len(zones) == 1 else ()), _in_title(table))
    return next(filter(None, map(zone_named_in, texts)), None)


def offsets_in_table(
    table: Table, name: str, wall_s: NDArray[np.float64], zone: str | None, notes: Notes
) -> pa.StringArray | None:
    """Find each row's offset or abbreviation: in the times' header `name`, in a column, or in the title.

    Return None if the times are the local time of `zone`.
    """
    utc = UTC_NAME.search("UTC" if name.lower() == "devicetimestamp" else name)
    if utc and not zone_named_in(name):
        return pa.repeat(utc[0], len(wall_s))
    at = table.find("utcoffset", "tzoffset", "timezoneoffset", "timezone", "tz")
    zones = [] if at is None else list(filter(None, table.columns[at].unique().to_pylist()))
    if at is not None and zones and all(re.fullmatch(_OFFSET, each) for each in zones):
        return table.columns[at]
    in_header = _IN_HEADER.search(_abbreviated(name))
    text = name if in_header else _in_title(table)
    match = in_header or _ALONE.fullmatch(_abbreviated(text))
    if zone_named_in(name) or zone_named_in(text) or not match:
        return None
    # People write CET for Berlin's time all year, so the user's zone holds unless the times show otherwise.
    is_the_zones = zone is not None and match[1].upper() in _hours_by_abbreviation(zone, wall_s)
    changes = keeps_summer_time(wall_s, zone)
    if changes or (changes is None and is_the_zones):
        return None
    if is_the_zones:
        what = f"its clock did not change when {zone} did, so its times are taken as {match[1]} all year"
        cure = "Give its logger's other files a fixed zone, such as Etc/GMT-1"
        notes.append(Note(table.file, f"{what}. {cure}"))
    return pa.repeat(match[1], len(wall_s))


def _in_title(table: Table) -> str:
    """Return what the title calls the time zone. Any other zone in it may be that of the export's date."""
    match = _LABELLED.search(table.title)
    return match[1] if match else ""


def _abbreviated(text: str) -> str:
    text = re.sub(r"\b([ECMP])[a-z]+ ([SD])(?:tandard|aylight) Time", r"\1\2T", text)
    return text.replace("MEZ", "CET").replace("MESZ", "CEST")


def zone_named_in(text: str) -> str | None:
    """Find a zone with its rules for summer time, such as Europe/Berlin or EST/EDT, in a text."""
    if match := _ZONE_NAME.search(text):
        return zone_name(match[0])
    return next((zone for words, zone in _ZONES_IN_WORDS.items() if re.search(words, text)), None)


def stated_offsets_s(
    cells: Cells, stated: pa.StringArray, wall_s: NDArray[np.float64], zone: str | None
) -> NDArray[np.float64]:
    """Read the offset from UTC that each row states, as +01:00 or CST. It is NaN for the time of `zone`.

    An abbreviation means what it does in `zone`. One that is unknown is taken to be that zone's own.
    """
    texts, places = distinct(stated)
    own = _hours_by_abbreviation(zone, wall_s) if zone and any(texts) else {}
    hours = np.full(len(texts), np.nan)
    for at, text in enumerate(map(str.upper, texts)):
        meanings = AMBIGUOUS_HOURS.get(text, ())
        if match := re.search(r"([-+])(\d\d?):?(\d\d)?$", text):
            hours[at] = int(f"{match[1]}1") * (int(match[2]) + int(match[3] or 0) / 60)
        elif text in own:
            hours[at] = own[text]
        elif fitting := set(meanings) & set(own.values()):
            hours[at] = min(fitting)
        elif text in ZONE_HOURS:
            hours[at] = ZONE_HOURS[text]
        elif text and (meanings or not zone):
            what = " or ".join(f"UTC{each:+g}" for each in meanings) or "anywhere"
            what += f", but not {zone}" if zone else ""
            problem = f"is in the zone {texts[at]}, which could be {what}. Give the logger's own --timezone"
            raise cells.refusal(places == at, f"{problem}, such as America/Chicago.")
    return np.asarray(np.round(hours * 3600)[places])


def _hours_by_abbreviation(zone: str, wall_s: NDArray[np.float64]) -> dict[str, float]:
    """The zone's abbreviations for winter and for summer, in the year of the first time."""
    first_s = next(iter(wall_s[(wall_s >= 0) & (wall_s < 2**33)]), 0)
    year = (datetime(1970, 1, 1) + timedelta(seconds=first_s)).year
    seasons = (datetime(year, month, 15, tzinfo=find_zone(zone)) for month in (1, 7))
    return {day.tzname() or "": (day.utcoffset() or timedelta()) / timedelta(hours=1) for day in seasons}


def find_zone(name: str) -> ZoneInfo:
    if zone := zone_name(name):
        return ZoneInfo(zone)
    raise InputError(f"There is no time zone {name!r}. Give one such as Europe/Helsinki, or UTC.")


def to_utc(
    cells: Cells, wall_s: NDArray[np.float64], local: Mask, zone: str | None, notes: Notes
) -> NDArray[np.float64]:
    """Convert one series' rows, given in the file's order, to UTC. A time that cannot be known is NaN."""
    if zone is None:
        if (again := _repeated_hour(wall_s)).any():
            problem = "goes back an hour, as local time does in autumn. Give --timezone"
            raise cells.refusal(np.append(False, again), f"{problem}, such as Europe/Helsinki.")
        return wall_s
    before_s, after_s = (offsets * local for offsets in _offsets_s(wall_s, find_zone(zone)))
    if (skipped := before_s < after_s).any():
        raise cells.refusal(
            skipped,
            f"never came in {zone}, where the clocks skipped it. Give the logger's own --timezone: UTC, or "
            "Etc/GMT-1 for a clock that stays an hour ahead of UTC.",
        )
    seconds: NDArray[np.float64] = wall_s - before_s
    twice = np.flatnonzero(before_s > after_s)[:: _direction(wall_s)]
    nights = (wall_s[twice] + 43200) // 86400
    for night in np.unique(nights):
        rows = twice[nights == night]
        back = np.flatnonzero(np.diff(wall_s[rows]) < 0)
        if len(back) == 0 and len(rows) == 2 and wall_s[rows[0]] == wall_s[rows[1]]:
            back = np.array([0])
        if len(back) == 1:
            second_pass = rows[back[0] + 1 :]
            seconds[second_pass] = wall_s[second_pass] - after_s[second_pass]
        else:
            seconds[rows] = np.nan
            why = "the clocks went back, and the rows' order does not tell which pass of this hour they are"
            notes.dropped(cells.file, why, cells.lines[rows])
    return seconds


def _offsets_s(wall_s: NDArray[np.float64], zone: ZoneInfo) -> NDArray[np.float64]:
    """Return (2, n) offsets from UTC: before and after the change of the clocks that a time falls into."""

    def look_up(seconds: NDArray[np.float64], fold: int = 0) -> NDArray[np.float64]:
        different, places = np.unique(seconds, return_inverse=True)
        walls = (datetime(1970, 1, 1) + timedelta(seconds=each) for each in different.tolist())
        offsets = (zone.utcoffset(wall.replace(fold=fold)) or timedelta() for wall in walls)
        return np.array([offset.total_seconds() for offset in offsets])[places]

    # One look-up serves a whole day, unless the clocks change within a day of it.
    days_s = wall_s // 86400 * 86400
    steady = look_up(np.maximum(days_s - 86400, 0)) == look_up(days_s + 2 * 86400)
    moments_s = np.where(steady, days_s, wall_s // QUARTER_S * QUARTER_S)
    return np.array([look_up(moments_s, fold) for fold in (0, 1)])


def _direction(wall_s: NDArray[np.float64]) -> int:
    return -1 if np.sign(np.diff(wall_s)).sum() < 0 else 1


def keeps_summer_time(wall_s: NDArray[np.float64], zone: str | None) -> bool | None:
    """Whether the clock that wrote these times changed when `zone` did. It is None if they do not show."""
    wall_s = wall_s[~np.isnan(wall_s)]
    before_s, after_s = _offsets_s(ordered_s := np.sort(wall_s), find_zone(zone or "UTC"))
    if (before_s < after_s).any():
        return False  # It wrote a time that the zone skipped in spring.
    if _repeated_hour(wall_s).any() or (np.diff(before_s) > 0).any():
        return True
    # A clock that went back in autumn wrote twice as many rows in that hour as in the next.
    repeated = ordered_s[before_s > after_s] // 3600
    in_the_next = int(np.isin(ordered_s // 3600, repeated + 1).sum())
    return len(repeated) > 1.5 * in_the_next if in_the_next else None


def _repeated_hour(wall_s: NDArray[np.float64]) -> Mask:
    """Mark the (n - 1,) steps that repeat an hour on a Sunday night in autumn, as no fixed offset's do."""
    steps_s = np.diff(wall_s) * _direction(wall_s)
    months = wall_s[1:].astype("datetime64[s]").astype("datetime64[M]").astype(np.int64) % 12 + 1
    hours = wall_s // 3600
    sunday_night = ((hours[1:] // 24) % 7 == 3) & (hours[1:] % 24 <= 3) & np.isin(months, (4, 10, 11))
    again = sunday_night & (steps_s <= -1500) & (hours[1:] == hours[:-1])
    # An hourly or a sorted file never steps back: it has those times twice, and no others.
    twice = steps_s == 0
    again &= (steps_s < 0).sum() < 0.2 * len(steps_s)
    return np.asarray(twice if not again.any() and sunday_night[twice].all() else again)
