"""What one message under a device's topic says."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic_core import from_json

from corrfl_producers.mqtt.documents import Value, read_document
from corrfl_producers.mqtt.topics import CONTROLS, TopicKind, kind_of
from corrfl_producers.vocabulary.exclusions import DIAGNOSTIC, NOT_A_SENSOR
from corrfl_producers.vocabulary.states import ABSENT, STATES
from corrfl_producers.vocabulary.units import UNIT
from corrfl_schemas.limits import MAX_NUMBER

MAX_PAYLOAD_BYTES = 16_384
ANOTHER_DEVICE = "it is JSON under the device's own topic; if it is another device, list its topic"
NOT_READ = "no reading is expected on this topic; if it is a device's, list that device's own topic"
_WITH_UNIT = re.compile(rf"([-+]?\d+(?:\.\d+)?) ?({UNIT})", re.IGNORECASE)


@dataclass(frozen=True)
class Statement:
    kind: TopicKind
    values: list[Value] = field(default_factory=list)
    online: bool | None = None


def read_statement(below: Sequence[str], payload: bytes) -> Statement:
    """`below` is the topic's levels under the device's own. Raises ValueError, with the reason."""
    kind = kind_of(below)
    if kind is TopicKind.COMMAND:
        return Statement(kind)
    if kind is TopicKind.OTHER:
        return Statement(
            kind, [Value(("/".join(below),), left_out=NOT_A_SENSOR if below[0] in CONTROLS else NOT_READ)]
        )
    if kind is TopicKind.AVAILABILITY:
        return Statement(kind, online=read_availability(payload))
    if not (text := _text(payload)):
        return Statement(kind)  # This is how a retained message is deleted.
    if kind is TopicKind.STATE:
        if not text.startswith(("{", "[")):
            if below:
                return Statement(kind, [Value(("/".join(below),), left_out=NOT_READ)])
            raise ValueError(
                "not a JSON object; for one value a topic, list the topic above it as the device"
            )
        return Statement(kind, [_without_unit(value) for value in read_document(text)])
    name = below[0] if kind is TopicKind.VALUE else below[1]
    if not text.startswith("{"):
        return Statement(kind, [_without_unit(Value((name,), text))])
    own = [value for value in read_document(text, (name,)) if value.path == (name,)]
    return Statement(kind, own or [Value((name,), left_out=_why_not_json(name))])


def _without_unit(value: Value) -> Value:
    """openHAB and others send "700 ppm"."""
    match = _WITH_UNIT.fullmatch(value.raw) if isinstance(value.raw, str) else None
    return replace(value, raw=match[1], units=value.units | {"": match[2]}) if match else value


def _why_not_json(name: str) -> str:
    """Tasmota's STATE and INFO1 are its own."""
    return DIAGNOSTIC if re.fullmatch(r"STATE|RESULT|INFO\d", name) else ANOTHER_DEVICE


def read_availability(payload: bytes) -> bool | None:
    text = _text(payload)
    state = from_json(text).get("state") if text.startswith("{") else text
    return {"online": True, "offline": False}.get(str(state).lower())


def _text(payload: bytes) -> str:
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise ValueError(f"too large: {len(payload)} bytes, and the limit is {MAX_PAYLOAD_BYTES}")
    return payload.decode().strip()


def read_number(raw: Any, switch: bool) -> float:
    """NaN where the device says that it has none. Only a `switch` may say a word, such as ON."""
    text = str(raw).strip().lower()
    if text in ABSENT:
        return math.nan
    try:
        number = STATES[text] if switch and text in STATES else float(text)
    except ValueError:
        raise ValueError(f"is not a number: {str(raw)[:40]!r}") from None
    if not abs(number) <= MAX_NUMBER:
        raise ValueError(f"is not finite, or is beyond {MAX_NUMBER:g}")
    return number
