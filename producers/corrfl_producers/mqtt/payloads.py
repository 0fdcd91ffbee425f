"""What a device's MQTT message says, in the forms of Zigbee2MQTT and ESPHome."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import AwareDatetime, TypeAdapter, ValidationError
from pydantic_core import from_json

from corrfl_producers.files.channels import Heading, read_heading
from corrfl_producers.files.numbers import ABSENT, STATES
from corrfl_schemas.limits import MAX_NAME_CHARS

MAX_PAYLOAD_BYTES = 16_384
AVAILABILITY = ("availability", "status")
COMPONENTS = ("sensor", "binary_sensor")
"""ESPHome's kinds of entity that measure something."""
HOUSEKEEPING = ("battery", "voltage", "signal")
_STAMP = TypeAdapter(AwareDatetime)


@dataclass(frozen=True)
class Report:
    values: dict[Heading, float] = field(default_factory=dict)
    """NaN where the device says that it has none."""
    online: bool | None = None
    seen_s: float | None = None
    """Zigbee2MQTT's `last_seen`, as Unix time."""


def read_report(below: Sequence[str], payload: bytes, channels: Mapping[str, str]) -> Report | None:
    """`below` is the topic's levels under the device's own. None if it is not about a reading.

    `channels` is what the user says that some names are. Raises ValueError, with the reason.
    """
    match below:
        case []:
            return _read_state(payload, channels)
        case [name] if name in AVAILABILITY:
            online = read_availability(payload)
            return None if online is None else Report(online=online)
        case [name]:
            heading = _heading(name, channels, prefixed=False)
        case [component, name, "state"] if component in COMPONENTS:
            heading = _heading(name, channels, prefixed=True)
        case _:
            return None
    return Report({heading: _number(name, _text(payload))}) if heading else None


def read_availability(payload: bytes) -> bool | None:
    text = _text(payload)
    state = from_json(text).get("state") if text.startswith("{") else text
    return {"online": True, "offline": False}.get(str(state).lower())


def _text(payload: bytes) -> str:
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise ValueError(f"too large: {len(payload)} bytes, and the limit is {MAX_PAYLOAD_BYTES}")
    return payload.decode().strip()


def _read_state(payload: bytes, channels: Mapping[str, str]) -> Report | None:
    if not (text := _text(payload)):
        return None  # This is how a retained message is deleted.
    if not text.startswith("{"):
        raise ValueError("not a JSON object; for one value a topic, list the topic above it as the device")
    state = from_json(text)
    headings = {name: _heading(name, channels, prefixed=False) for name in state}
    values = {heading: _number(name, state[name]) for name, heading in headings.items() if heading}
    try:
        return Report(values, seen_s=_STAMP.validate_python(state.get("last_seen")).timestamp())
    except ValidationError:
        return Report(values)


def _heading(name: str, channels: Mapping[str, str], prefixed: bool) -> Heading | None:
    """ESPHome's names are `prefixed` at will (scd40_co2). Zigbee2MQTT's color_temp is no temperature."""
    if name in channels:
        return replace(read_heading(channels[name]), stem=name) if channels[name] else None
    if len(name) > MAX_NAME_CHARS:
        return None
    heading = read_heading(name)
    if heading.channel != heading.quantity or heading.quantity in HOUSEKEEPING:
        return None
    if not prefixed and heading.owner:
        return None
    return replace(heading, channel="pir") if heading.channel == "occupancy" else heading


def _number(name: str, value: Any) -> float:
    text = str(value).strip().lower()
    if text in ABSENT:
        return math.nan
    try:
        number = STATES[text] if text in STATES else float(text)
    except ValueError:
        raise ValueError(f"{name} is not a number") from None
    if not math.isfinite(number):
        raise ValueError(f"{name} is not finite")
    return number
