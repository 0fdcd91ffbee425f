"""The values in a JSON message, however deep its sender has put them."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import AwareDatetime, TypeAdapter, ValidationError
from pydantic_core import from_json

from corrfl_producers.vocabulary.exclusions import SETTING
from corrfl_producers.vocabulary.words import any_word

MAX_DEPTH = 8
TOO_DEEP = f"it is nested over {MAX_DEPTH} levels deep"
NETWORK = "it is about the network or the device, not the room"
UNDECODED = "it is not decoded; give the device a payload formatter or codec in the LoRaWAN server"

# Keys are compared in lower case, without underscores.
_NO_READINGS = {
    **dict.fromkeys(("rxmetadata", "rxinfo", "txinfo", "locations", "tags", "update"), NETWORK),
    **dict.fromkeys(("enddeviceids", "versionids", "networkids", "correlationids", "deviceinfo"), NETWORK),
    "normalizedpayload": "it repeats decoded_payload",
    "history": "it holds earlier readings, sent again",
    "frmpayload": UNDECODED,
}
_SETTINGS = any_word(r"settings?|config\w*|options|schedule|program\w*|presets?|thresholds?|limits|alarms?")
_DEVICE_IDS = (
    *("deviceid", "devid", "deveui", "device", "mac"),
    *("serial", "serialno", "serialnumber", "sensorid"),
)
_ID_HOLDERS = ("enddeviceids", "deviceinfo")
_LOOSE_IDS = ("id", "sensor", "name", "node", "nodeid", "room", "location", "host", "bn", "entityid")
"""These may name a device, but may also count its messages or name one of its chips."""
_STAMPS = ("lastseen", "timestamp", "ts", "time", "receivedat")
_VALUES = ("value", "val", "v", "measurementvalue")
_NAMES = ("n", "type", "key", "variable", "quantity", "name")
_UNITS = {"tempunit": "temperature", "pressureunit": "pressure"}
_STAMP = TypeAdapter(AwareDatetime)
EARLIEST_STAMP_S = 1.5e9
"""A smaller stamp counts the time since the device started."""
_PRINTED_NAN = re.compile(r"(?<=:) ?-?(?:nan|inf)(?= ?[,}])")
"""What C's printf writes for a sensor that gave no value."""

KeyPath = tuple[str | int, ...]
"""The keys, and the places in lists, that lead to a value."""


@dataclass(frozen=True)
class Value:
    """One value of a message, with what the objects around it say about it."""

    path: KeyPath
    raw: Any = None
    units: dict[str, str] = field(default_factory=dict)
    """The units that the message states, by quantity. This value's own is under ""."""
    stamp_s: float | None = None
    device: str = ""
    """The id that the message gives its device."""
    sender: tuple[str, ...] = ()
    """Every id in the message that may tell apart the senders on one topic."""
    left_out: str = ""
    called: str = ""
    """The name to understand it by, where its keys say nothing."""

    @property
    def keys(self) -> tuple[str, ...]:
        """Its path without the places in lists."""
        return tuple(step for step in self.path if isinstance(step, str))


def read_document(text: str, path: KeyPath = ()) -> list[Value]:
    """Every value in the JSON, each with `path` in front of its own. Raises ValueError if it is not JSON."""
    return list(_walk(_parse(text), Value(path), 0))


def _parse(text: str) -> Any:
    text = _PRINTED_NAN.sub("null", text)
    from_json(text)  # It refuses endless nesting quickly, but keeps only the last value of a repeated key.
    return json.loads(text, object_pairs_hook=_keep_repeats)


def _keep_repeats(pairs: list[tuple[str, Any]]) -> Any:
    return unique if len(unique := dict(pairs)) == len(pairs) else [dict([pair]) for pair in pairs]


def _walk(node: Any, at: Value, depth: int) -> Iterator[Value]:
    many = isinstance(node, list) and any(isinstance(item, dict | list) for item in node)
    if not many and not isinstance(node, dict):
        yield replace(at, raw=node)
    elif depth >= MAX_DEPTH:
        yield replace(at, left_out=TOO_DEEP)
    elif many:
        for step, item in _newest(node):
            yield from _walk(item, replace(at, path=(*at.path, *step)), depth + 1)
    else:
        yield from _walk_object(node, at, depth)


def _walk_object(node: dict[str, Any], at: Value, depth: int) -> Iterator[Value]:
    plain = _by_plain_key(node)
    name = _record_name(plain) if not at.path or isinstance(at.path[-1], int) else ""
    at = _with_context(at, plain, name)
    for key, child in node.items():
        plain_key, below = _plain(key), replace(at, path=(*at.path, key))
        if plain_key in _VALUES and (name or at.path) and not isinstance(child, dict | list):
            unit = _first_text(plain, ("unit", "u"))
            units = at.units | {"": "°C" if unit == "Cel" else unit} if unit else at.units
            yield replace(at, path=(*at.path, name) if name else at.path, raw=child, units=units)
        elif plain_key == "objectjson" and isinstance(child, str) and child:
            yield from _walk(_parse(child), below, depth + 1)
        elif why := _why_no_readings(key, child, plain):
            yield replace(below, left_out=why)
        else:
            yield from _walk(child, below, depth + 1)


def _why_no_readings(key: str, child: Any, beside: dict[str, Any]) -> str:
    if key == "data" and isinstance(child, str) and "rxinfo" in beside:
        return UNDECODED
    is_setting = isinstance(child, dict | list) and _SETTINGS.search(key.lower())
    return _NO_READINGS.get(_plain(key), SETTING if is_setting else "")


def _with_context(at: Value, plain: dict[str, Any], record_name: str) -> Value:
    """Add what an object says of every value in it: the units, the stamp and the sender."""
    holders = [_by_plain_key(plain[key]) for key in _ID_HOLDERS if isinstance(plain.get(key), dict)]
    device = next(filter(None, (_first_text(ids, _DEVICE_IDS) for ids in (plain, *holders))), "")
    loose = [text for key in _LOOSE_IDS if (text := _first_text(plain, (key,))) not in ("", record_name)]
    units = {quantity: unit for key, quantity in _UNITS.items() if (unit := _first_text(plain, (key,)))}
    return replace(
        at,
        units=at.units | units,
        stamp_s=_stamp_s(plain) or at.stamp_s,
        device=device or at.device,
        sender=(*at.sender, *filter(None, (device, *loose))),
    )


def _newest(items: list[Any]) -> Iterator[tuple[KeyPath, Any]]:
    """The newest item of each sensor in a list, with its step in the path. A list may hold a history."""
    entries = []
    for item in items:
        plain = _by_plain_key(item) if isinstance(item, dict) else {}
        name = _record_name(plain)
        owner = _first_text(plain, (*_DEVICE_IDS, *_LOOSE_IDS))
        entries.append(("" if owner == name else owner, name, _stamp_s(plain) or 0.0))
    newest_s = {(owner, name): stamp_s for owner, name, stamp_s in sorted(entries)}
    several = len({owner for owner, _, _ in entries}) > 1
    for place, (owner, name, stamp_s) in enumerate(entries):
        if stamp_s == newest_s[owner, name]:
            yield (owner, place) if several and owner else (place,), items[place]


def _record_name(plain: dict[str, Any]) -> str:
    """The name in an object of the form {"name": "co2", "value": 700}, or ""."""
    return _first_text(plain, _NAMES) if any(key in plain for key in _VALUES) else ""


def _stamp_s(plain: dict[str, Any]) -> float | None:
    for stamp in (plain[key] for key in _STAMPS if key in plain):
        try:
            time = _STAMP.validate_python(stamp.get("value") if isinstance(stamp, dict) else stamp)
            if time.timestamp() >= EARLIEST_STAMP_S:
                return time.timestamp()
        except (ValidationError, OverflowError):
            continue  # Tasmota's has no zone.
    return None


def _first_text(plain: dict[str, Any], keys: tuple[str, ...]) -> str:
    return next((str(plain[key])[:64] for key in keys if type(plain.get(key)) in (str, int)), "")


def _by_plain_key(node: dict[str, Any]) -> dict[str, Any]:
    return {_plain(key): child for key, child in node.items()}


def _plain(key: str) -> str:
    return re.sub(r"[_-]", "", key.lower())
