"""What a column's name says: which quantity, in which unit, and of which node."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, replace
from functools import lru_cache

from corrfl_producers.files.units import UNIT, fits, spelling
from corrfl_schemas.limits import MAX_NAME_CHARS

QUANTITIES = {
    # A subscript two becomes "?" when a Windows code page cannot hold it.
    "co2": r"co[ _-]?2|co\?|carbon[ _-]?dioxide|kohlendioxid|hiilidioksidi",
    "eco2": r"e[ _]?co2|co2[ _]?eq?|(?:equivalent|estimated)[ _]co2|co2[ _]equivalent",
    "temperature": r"temp|temperature?|temperatura|temperatuur|température|lämpötila",
    "humidity": r"(?:rel\.?|relative)?[ _]?(?:humidity|humid|hum)|rh|(?:luft)?feucht(?:e|igkeit)|humidité",
    "pressure": r"(?:atmospheric|barometric)?[ _]?(?:pressure|press)|baro|luftdruck",
    "pir": r"pir(?:[ _](?:cnt|count))?|motion(?:[ _](?:detected|count))?|movement|presence|occupied",
    "occupancy": r"occupancy",
    "people": r"(?:room[ _])?(?:occupancy|occupant|people|person|head)[ _]?count|occupants|people|persons",
    "light": r"light|illuminance|illumination|luminosity|lux",
    "sound": r"(?:sound|noise)(?:[ _]pressure)?",
    "voc": r"t?vocs?|volatile[ _]organic[ _]compounds(?:[ _]parts)?",
    "radon": r"radon(?:[ _]short[ _]term[ _]avg)?",
    "pm1": r"pm[ _]?1(?:[._]0)?",
    "pm2_5": r"pm[ _]?2[._,]?5",
    "pm10": r"pm[ _]?10",
    "valve": r"valve(?:[ _](?:frac|position))?",
    "battery": r"battery",
    "voltage": r"(?:battery[ _])?voltage",
    "signal": r"rssi|signal[ _]strength|link[ _]?quality",
}
_PATTERNS = {
    name: re.compile(rf"(?<![^\W_])(?:{aliases})(?:[ _](?:level|concentration|value))?(?![^\W\d_])")
    for name, aliases in QUANTITIES.items()
}
ELSEWHERE = re.compile(
    r"(?<![^\W_])(outdoors?|outside|out|ext|external|supply|exhaust|extract|return|set[ _]?point|target|limit"
    r"|threshold|alarm|status|offset|calibration|dew|abs|absolute|cpu|water|soil|min|max|diff|differential"
    r"|slope|ratio|trend|delta|forecast|predicted)(?![^\W_])"
)
"""Words that make a quantity something other than this room's reading of it."""
DERIVED = re.compile(r"_(slope|trend|delta|forecast|predicted)$|^(forecast|predicted)_|humidity_ratio")
PLAIN_OWNERS = {"in", "indoor", "inside", "room", "ambient", "zone", "avg", "mean", "sensor"}
_EDGES = " _-.:/,|()[]"


@dataclass(frozen=True)
class Heading:
    channel: str
    unit: str = ""
    quantity: str = ""
    """The key in QUANTITIES, which sets the unit's conversion; empty when unknown."""
    owner: str = ""
    """The node, where the table has several."""
    stem: str = ""
    """The whole name without its unit, in lower case."""


def slug(text: str) -> str:
    return re.sub(r"[\W_]+", "_", text.lower()).strip("_")


@lru_cache(maxsize=4096)
def read_heading(header: str, unit: str = "") -> Heading:
    """Understand one name alone. `unit` is what a column of units says of it."""
    without_serial = re.sub(r"\([^()]*S/N[^()]*\)", "", unicodedata.normalize("NFKC", header))
    stem, written_unit = _split_unit(without_serial.strip())
    unit = spelling(unit) or written_unit
    stem = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", "_", stem).lower().strip(_EDGES)
    found = [(m.end(), -m.start(), name) for name, p in _PATTERNS.items() for m in p.finditer(stem)]
    if not found:
        return Heading(slug(stem) or slug(header) or "unnamed", unit, stem=stem)
    # Names run from the device to the quantity, so the last one counts: co2_meter_battery is a battery.
    end, start, quantity = max(found)
    rest = "_".join(part for part in (stem[:-start].strip(_EDGES), stem[end:].strip(_EDGES)) if part)
    if quantity == "temperature" and not unit and re.fullmatch(r"[ _]?[cfk]", stem[end:]):
        unit, rest = spelling(stem[-1]), rest[:-1].strip(_EDGES)
    if not fits(quantity, unit):
        return Heading(slug(f"{stem} {unit}"), unit, stem=stem)
    if ELSEWHERE.search(rest):
        return Heading(slug(stem), unit, quantity, stem=stem)
    return Heading(quantity, unit, quantity, rest, stem)


def _split_unit(header: str) -> tuple[str, str]:
    for pattern in (
        rf"[(\[]\s*({UNIT}|[cfk0-])\s*[)\]]",
        r"__(\w+)$",
        rf"(?:[ _,/]|(?<=co2)|(?=[°%]))({UNIT})$",
    ):
        match = re.search(pattern, header, re.IGNORECASE)
        if match and match.start() and re.fullmatch(rf"{UNIT}|[cfk0p-]|bool", match[1], re.IGNORECASE):
            return header[: match.start()] + header[match.end() :], spelling(match[1])
    return header, ""


def read_headings(headers: list[tuple[str, str]], always_owned: bool = False) -> list[Heading]:
    """Understand the (name, unit) pairs of one table together, and split them among nodes if they name any.

    `S1_Temp, S2_Temp` are two nodes; `temp, scd30_co2` are one. Entity names are `always_owned`.
    """
    headings = [read_heading(*header) for header in headers]
    known = [heading for heading in headings if heading.channel == heading.quantity]
    owners = {heading.owner for heading in known}
    repeated = any(count > 1 for count in Counter(heading.channel for heading in known).values())
    leading = {h.owner for h in known if h.owner and h.stem.startswith(h.owner)}
    # Without a quantity that comes twice, only a name in front of every column shows several nodes.
    several = len(owners) > 1 and (repeated or (owners == leading and not owners & PLAIN_OWNERS))
    if not several and not always_owned:
        return [replace(heading, owner="") for heading in headings]
    return [_with_owner(heading, leading, always_owned) for heading in headings]


def _with_owner(heading: Heading, owners: set[str], always_owned: bool) -> Heading:
    """Give a name that is not a plain quantity to the node whose name it starts with."""
    if heading.owner in owners:
        return heading
    for cut in reversed(range(min(len(heading.stem), MAX_NAME_CHARS + 1))):
        if heading.stem[cut] in _EDGES and (owner := heading.stem[:cut]) in owners:
            own = read_heading(heading.stem[cut:], heading.unit)
            return replace(own, channel=slug(own.stem) if own.owner else own.channel, owner=owner)
    if always_owned and heading.channel != heading.quantity:
        owner, _, channel = heading.channel.rpartition("_")
        named = channel if not heading.quantity else heading.channel
        return replace(heading, channel=named, owner=owner or channel)
    return heading
