"""What each column of a table, besides the time, is for: the room, the device, or readings."""

import re
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from corrfl_producers.files.meaning.dividers import ROOM_NAME, find_dividers
from corrfl_producers.files.text.cells import rough_numbers
from corrfl_producers.files.text.tables import Table
from corrfl_producers.vocabulary.headings import read_heading
from corrfl_producers.vocabulary.profiles import Export
from corrfl_producers.vocabulary.units import CONVERSIONS
from corrfl_producers.vocabulary.words import slug

# Each list is in order of preference, without case or separators.
ROOMS = ("room", "roomid", "roomname", "space")
SERIALS = (
    *("node", "nodeid", "device", "deviceid", "devicename", "sensorid", "friendlyname", "serial"),
    *("serialnumber", "mac", "deveui"),
)
VAGUE_DEVICES = ("sensor", "sensorname", "source", "name", "location", "id")
"""`sensor` may be a model's name, the same in each node's file. These count if they tell some rows apart."""
QUANTITIES = (
    *("entityid", "quantity", "property", "field", "metric", "variable", "parameter", "channel"),
    *("measurement", "measure", "sensortype", "type", "kind", "key", "point", "tag", "topic"),
)
VALUES = ("value", "state", "reading", "val")
UNITS = ("unit", "units", "uom", "unitofmeasurement")
COUNTERS = re.compile(r"|unnamed\d*|index|idx|(row|entry|record)(id)?|no|nr|seq|sequence|indexlevel\d")
RECEIVERS = re.compile(r".*(gateway|gtw|receiver).*|gw(id|eui)?")
"""A radio's messages come through several, which does not make it several devices."""
MAX_TRIED_COLUMNS = 30
"""A long table has few, so no more are searched for the names of its quantities."""
TIME_PARTS = ("year", "month", "day", "hour", "minute", "second")
TIME_WORDS = {
    "time",
    "date",
    "datetime",
    "timestamp",
    "epoch",
    "unix",
    "ts",
    "uptime",
    "utc",
    "tz",
    "timezone",
}


@dataclass(frozen=True)
class Columns:
    """Places in the table."""

    readings: list[int]
    room: int | None = None
    device: int | None = None
    dividers: tuple[int, ...] = ()
    """Further columns that tell one device's rows from another's."""
    quantity: int | None = None
    """Set in a long table, whose one column of readings it explains."""
    unit: int | None = None


class _Unclaimed:
    """The columns that have no part yet."""

    def __init__(self, table: Table, places: list[int]) -> None:
        self.table, self.places = table, places

    def named(self, *keys: str) -> list[int]:
        return [at for key in dict.fromkeys(keys) for at in self.places if self.table.keys[at] == key]

    def but(self, *keys: str) -> list[int]:
        return [at for at in self.places if self.table.keys[at] not in keys]

    def claim(self, places: list[int]) -> int | None:
        if places:
            self.places.remove(places[0])
        return next(iter(places), None)

    def varying(self, places: list[int]) -> list[int]:
        return [at for at in places if len(set(self.table.columns[at].unique()[:3].to_pylist()) - {""}) > 1]

    def naming_quantities(self, places: list[int]) -> list[int]:
        names = {at: self.table.columns[at].unique()[:100].to_pylist() for at in places[:MAX_TRIED_COLUMNS]}
        return [at for at in names if any(read_heading(name).quantity for name in names[at])]

    def numeric(self, places: list[int]) -> list[int]:
        return [at for at in places if np.isfinite(rough_numbers(self.table.columns[at][:100])).any()]


def find_columns(
    table: Table, export: Export, time: list[int], seconds: NDArray[np.float64] | None
) -> Columns:
    """Given the rows' `seconds`, columns of any name are tried for whether they divide the rows."""
    spoken_for = (*export.ignored, *export.placement, *export.only)
    places = [at for at, key in enumerate(table.keys) if at not in time and key not in spoken_for]
    free = _Unclaimed(table, [at for at in places if not _is_bookkeeping(table, at)])
    value = _value(free, export)
    likeliest_device = free.named(*SERIALS, *VAGUE_DEVICES)[:1]
    quantity = None if value is None else _quantity(free, export)
    unit = None if value is None else free.claim(free.named(*export.unit, *UNITS))
    serials = free.named(*SERIALS)
    # A vendor's column of rooms counts only beside that vendor's column of devices.
    its_own = not serials or table.keys[serials[0]] in export.device
    room = free.claim(free.named(*ROOMS, *(export.room if its_own else ())))
    # Beside point names, an `id` only numbers the points.
    vague = [] if [quantity] == likeliest_device else free.named(*VAGUE_DEVICES)
    device = free.claim(serials or free.varying(vague))
    readings = free.but(*SERIALS, *VAGUE_DEVICES)
    columns = Columns(readings if value is None else [value], room, device, (), quantity, unit)
    if seconds is not None and columns.readings:
        columns = _divided(table, columns, free.places, export, seconds)
    if columns.device is None and not columns.dividers:
        columns = replace(columns, device=free.claim(free.named(*export.device)))
    return replace(columns, readings=[at for at in columns.readings if at != columns.device])


def _value(free: _Unclaimed, export: Export) -> int | None:
    """The one column of readings in a long table."""
    if export.value:
        return free.claim(free.named(*export.value))
    if any(read_heading(free.table.names[at]).quantity in CONVERSIONS for at in free.places):
        return None
    if named := free.named(*VALUES) + free.numeric(free.named("measurement")):
        return free.claim(named)
    numeric = free.numeric(free.but(*ROOMS, *SERIALS, *VAGUE_DEVICES))
    if len(numeric) != 1 or read_heading(free.table.names[numeric[0]]).quantity:
        return None
    return (
        free.claim(numeric)
        if free.naming_quantities([at for at in free.places if at not in numeric])
        else None
    )


def _quantity(free: _Unclaimed, export: Export) -> int | None:
    if export.quantity:
        return free.claim(free.named(*export.quantity))
    usual = free.named(*QUANTITIES)
    if len(devices := free.named(*SERIALS, *VAGUE_DEVICES)) > 1:
        usual += [at for at in free.named("name", "sensor") if at != devices[0]]
    # Point names such as office_co2 say both the device and the quantity.
    others = devices + free.but(*ROOMS, *UNITS)
    return free.claim(free.naming_quantities(list(dict.fromkeys(usual + others))) or usual)


def _divided(
    table: Table, columns: Columns, unclaimed: list[int], export: Export, seconds: NDArray[np.float64]
) -> Columns:
    keys = [at for at in (columns.room, columns.device, columns.quantity) if at is not None]
    headings = {at: read_heading(table.names[at]) for at in (*columns.readings, *unclaimed)}
    lead = min(columns.readings, key=lambda at: (headings[at].channel != "co2", not headings[at].is_known))
    candidates = [at for at in unclaimed if at != lead and not headings[at].quantity]
    if columns.device is not None or export.tagged:
        candidates = [at for at in candidates if not RECEIVERS.fullmatch(table.keys[at])]
    are_tags = export.tagged and lead not in unclaimed
    dividers = find_dividers(table, keys, candidates, lead, seconds, are_tags)
    rooms = [at for at in dividers if ROOM_NAME.search(slug(table.names[at])) and columns.room is None][:1]
    return replace(
        columns,
        readings=[at for at in columns.readings if at not in dividers],
        room=rooms[0] if rooms else columns.room,
        dividers=tuple(at for at in dividers if at not in rooms),
    )


def _is_bookkeeping(table: Table, at: int) -> bool:
    """Row numbers and further times, which would be perfect but meaningless features."""
    key, name = table.keys[at], table.names[at]
    if (COUNTERS.fullmatch(key) and name != "%") or key in TIME_PARTS:
        return True
    if key == "id":
        return len(table.columns[at].unique()) > max(1, len(table.lines) / 4)
    return bool(TIME_WORDS & set(slug(name).split("_"))) and not read_heading(name).quantity
