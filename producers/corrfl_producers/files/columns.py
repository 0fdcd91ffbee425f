"""What each column of a table is for: the time, the room, the device, or readings."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from corrfl_producers.files.cells import Cells
from corrfl_producers.files.channels import read_heading, slug
from corrfl_producers.files.dates import DATE, SERIAL
from corrfl_producers.files.stamps import TIME_NAME, looks_like_time
from corrfl_producers.files.tables import NotATable, Table
from corrfl_producers.files.units import CONVERSIONS
from corrfl_schemas.errors import InputError

# Each list is in order of preference, without case or separators.
TIMES = ["devicetimestamp", "lastchanged", "timestamp", "time", "datetime"]
ROOMS = ["room", "roomid", "roomname", "space"]
SERIALS = ["node", "nodeid", "device", "deviceid", "devicename", "sensorid", "friendlyname", "serial"]
SERIALS += ["serialnumber", "mac", "deveui"]
DEVICES = [*SERIALS, "sensor", "sensorname", "source", "name", "location", "id"]
QUANTITIES = ["entityid", "quantity", "property", "field", "metric", "variable", "parameter", "channel"]
QUANTITIES += ["measurement", "measure", "sensortype", "type", "kind", "key", "point", "tag", "topic"]
VALUES = ["value", "state", "reading", "val", "measurement"]
UNITS = ["unit", "units", "uom", "unitofmeasurement"]
COUNTERS = re.compile(r"|unnamed\d*|index|idx|(row|entry|record)(id)?|no|nr|seq|sequence|indexlevel\d")


@dataclass(frozen=True)
class Columns:
    """Places in the table."""

    time: list[int]
    """One, or a date and a time of day."""
    room: int | None
    device: int | None
    quantity: int | None
    """Set in a long table, whose one column of readings it explains."""
    unit: int | None
    readings: list[int]
    on_change: bool
    """Home Assistant's history."""


def find_columns(table: Table, time_name: str | None) -> Columns:
    time = _named_time(table, time_name) if time_name else _find_time(table)
    free = {at: _key(name) for at, name in enumerate(table.names) if at not in time}
    free = {at: name for at, name in free.items() if not _is_bookkeeping(table, at, name)}

    def claim(names: list[str]) -> int | None:
        at = next((at for wanted in names for at, name in free.items() if name == wanted), None)
        if at is not None:
            del free[at]
        return at

    on_change = {"entityid", "state"} <= set(free.values())
    measured = any(read_heading(table.names[at]).quantity in CONVERSIONS for at in free) and not on_change
    value = None if measured else claim(VALUES)
    quantity, unit = (claim(QUANTITIES), claim(UNITS)) if value is not None else (None, None)
    room, device = claim(ROOMS), claim(DEVICES)
    if room is None and device is not None and table.names[device].lower() == "source":
        # Twomes' research data: the building or room is `id`, and the device `source`.
        room = claim(["id"])
    if value is not None and quantity is None and device is not None:
        quantity = claim(["name", "sensor"])
        # Point names such as office_co2 say both the device and the quantity.
        names = table.columns[device].unique()[:100].to_pylist()
        if quantity is None and any(read_heading(name).quantity for name in names):
            quantity, device = device, None
    # `sensor` may be a model's name, the same in each node's file. It counts if it tells some apart.
    vague = device is not None and quantity is None and _key(table.names[device]) not in SERIALS
    if device is not None and vague and len(set(table.columns[device].unique().to_pylist()) - {""}) < 2:
        device = None
    readings = [value] if value is not None else [at for at, name in free.items() if name not in DEVICES]
    return Columns(time, room, device, quantity, unit, readings, on_change)


def time_cells(table: Table, columns: Columns) -> Cells:
    if len(columns.time) == 1:
        return table.cells(columns.time[0])
    date, clock = (table.cells(at) for at in columns.time)
    # A spreadsheet may give the date a midnight of its own. A date with no time of day is no time.
    day = pc.replace_substring_regex(date.text, r"[T ]0?0:00(:00)?(\.0+)?$", "")
    text = pc.if_else(pc.equal(clock.text, ""), "", pc.binary_join_element_wise(day, clock.text, " "))
    return Cells(table.file, f"{date.name} {clock.name}", text, table.lines)


def _key(name: str) -> str:
    return slug(name).replace("_", "")


def _named_time(table: Table, name: str) -> list[int]:
    if name not in table.names:
        raise InputError(
            f"{table.file} has no column {name!r}. Set time to one of {table.names} in corrfl.toml."
        )
    return [table.names.index(name)]


def _find_time(table: Table) -> list[int]:
    samples = [[cell for cell in column[:30].to_pylist() if cell] for column in table.columns]

    def mostly(pattern: str) -> list[int]:
        fits = re.compile(pattern, re.IGNORECASE).fullmatch
        return [at for at, cells in enumerate(samples) if 2 * sum(map(bool, map(fits, cells))) > len(cells)]

    def preference(at: int) -> tuple[int, bool]:
        name = _key(table.names[at])
        return TIMES.index(name) if name in TIMES else len(TIMES), not TIME_NAME.search(table.names[at])

    timed = [at for at, cells in enumerate(samples) if 2 * sum(map(looks_like_time, cells)) > len(cells)]
    dates = mostly(rf"(?:{DATE})([t ]0?0:00(:00)?(\.0+)?)?")
    dates += [at for at in mostly(SERIAL) if TIME_NAME.search(table.names[at])]
    clocks = mostly(r"\d\d?:\d\d.*") or [
        at for at in mostly(r"\d\d?\.\d\d(\.\d\d)?") if not preference(at)[1] and at not in dates
    ]
    # Any counter can pass for Unix time, so a number needs a time's name or the first place.
    counted = mostly(r"[\d.,e+]+")
    whole = [
        at for at in timed if at not in dates and (at not in counted or at == 0 or not preference(at)[1])
    ]
    if dates and clocks and not any(preference(at)[0] < len(TIMES) for at in whole):
        return [dates[0], clocks[0]]
    if whole:
        return [min(whole, key=preference)]
    if dates:
        problem = "is a date with no time of day. Export the file with times to the minute."
        raise table.cells(dates[0]).refusal(table.cells(dates[0]).matching(r"\d"), problem)
    raise NotATable(
        f"{table.file} has no column of times among {table.names}. Set time for it in corrfl.toml."
    )


def _is_bookkeeping(table: Table, at: int, name: str) -> bool:
    """Row numbers and further times, which would be perfect but meaningless features."""
    if COUNTERS.fullmatch(name) or name in ("year", "month", "day", "hour", "minute", "second"):
        return True
    if name == "id":
        return len(table.columns[at].unique()) > max(1, len(table.lines) / 4)
    words = slug(table.names[at]).split("_")
    timely = np.isin(words, ["time", "date", "datetime", "timestamp", "epoch", "unix", "ts", "uptime"]).any()
    return bool(timely) and not read_heading(table.names[at]).quantity
