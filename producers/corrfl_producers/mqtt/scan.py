"""A first configuration, from whatever a broker carries, with all that was left out and why."""

import json
import re
from collections.abc import Mapping

from corrfl_producers.mqtt.complaints import co2_fault
from corrfl_producers.mqtt.device import Device
from corrfl_producers.mqtt.freshness import Arrival
from corrfl_producers.mqtt.holds import Holds
from corrfl_producers.mqtt.naming import Naming
from corrfl_producers.mqtt.payloads import read_statement
from corrfl_producers.mqtt.topics import (
    AVAILABILITY,
    COMMANDS,
    COMPONENTS,
    CONTROLS,
    is_of_a_hub,
    vendor_device,
)
from corrfl_producers.vocabulary.headings import read_key
from corrfl_producers.vocabulary.words import OUTDOORS
from corrfl_schemas.limits import MAX_NAME_CHARS

MAX_FOUND = 10_000
_WRAPPED = re.compile(rb'^\s*\{[^{]*"val(?:ue)?"\s*:')
"""One value, which its topic names."""


class Scan:
    def __init__(self, channels: Mapping[str, str]) -> None:
        self.found: dict[str, Device] = {}
        """By topic, everything that spoke, sensor or not."""
        self._naming = Naming(channels)
        self._passed_over = 0
        self._full = False

    def hear(self, topic: str, payload: bytes) -> None:
        if is_of_a_hub(topic) or topic.endswith(tuple(f"/{command}" for command in COMMANDS)):
            self._passed_over += 1
            return
        if _is_a_sites_output(topic, payload):
            return
        own = _device_of(topic, payload)
        if own not in self.found and len(self.found) >= MAX_FOUND:
            self._full = True
            return
        device = self.found.setdefault(own, Device(own))
        try:
            device.take(read_statement(topic[len(own) :].split("/")[1:], payload), Arrival(0), self._naming)
        except ValueError as error:
            device.channels.left_out["a message"] = str(error)

    def toml(self) -> str:
        sensors, others = [], []
        for topic, device in sorted(self.found.items()):
            device.close(0, Holds(), reachable=True)
            quoted, why_not = json.dumps(topic, ensure_ascii=False), _why_not_listed(device)
            if why_not:
                others += [_comment(f"{quoted}: {why_not}"), *_details(device)]
            else:
                sensors += [
                    f"  {quoted},  {_comment(_channels(device))}",
                    *(f"  {d}" for d in _details(device)),
                ]
        lines = ["# Put the room's name after the dot, and make one such list for each room."]
        lines += ["sensors.room = [", *sensors, "]"]
        lines += (
            ["", "# Also heard. `channels` can name a value that was not understood.", *others]
            if others
            else []
        )
        if self._passed_over:
            lines.append(
                f"# Passed over: {self._passed_over:,} messages of hubs, commands, logs and discovery."
            )
        if self._full:
            lines.append(f"# More spoke, but a scan lists at most {MAX_FOUND:,} devices.")
        return "\n".join(lines)


def _is_a_sites_output(topic: str, payload: bytes) -> bool:
    """Another site or bridge has a prefix of its own, and its figures would pass for a CO₂ sensor's."""
    match = re.fullmatch(r".+/([^/]+)/(?:label|forecast|outlook|roster)", topic)
    return match is not None and f'"room":{json.dumps(match[1], ensure_ascii=False)}'.encode() in payload


def _device_of(topic: str, payload: bytes) -> str:
    levels = topic.split("/")
    if len(levels) > 3 and levels[-1] == "state" and (levels[-3] in COMPONENTS or levels[-3] in CONTROLS):
        below = 3
    elif len(levels) > 2 and levels[-2] in COMPONENTS and not payload.lstrip().startswith(b"{"):
        below = 2
    elif read_key(levels[-1], prefixed=False).is_known and _WRAPPED.search(payload):
        below = 1
    else:
        below = int(levels[-1] in AVAILABILITY or not payload.lstrip().startswith((b"{", b"[")))
    return vendor_device(topic) or "/".join(levels[: max(1, len(levels) - below)])


def _why_not_listed(device: Device) -> str:
    if not device.channels.sources:
        return "no reading of a room" if device.channels.left_out else "no values"
    if OUTDOORS.search(device.node.lower()):
        return f"{_channels(device)}, but by its name it is outdoors"
    fits = 0 < len(device.node) <= MAX_NAME_CHARS and len(device.topic) <= 200 and "*" not in device.topic
    if not fits or not device.topic.isprintable():
        return (
            f"{_channels(device)}, but a node's name has 1 to {MAX_NAME_CHARS} printable characters, and no *"
        )
    return ""


def _channels(device: Device) -> str:
    shown = [
        f"{channel} {source.value:g}" + ("" if source.name == channel else f" (from {source.name})")
        for channel, source in sorted(device.channels.chosen.items())
    ]
    return ", ".join(shown) or "no channel until you choose"


def _details(device: Device) -> list[str]:
    names: dict[str, list[str]] = {}
    for name, why in device.channels.left_out.items():
        names.setdefault(why, []).append(name)
    lines = [f"  left out {', '.join(group)}: {why}" for why, group in names.items()]
    fault = co2_fault(device) if device.co2 else ""
    return [_comment(line) for line in (*lines, *([f"  {fault}"] if fault.startswith("CO₂") else []))]


def _comment(text: str) -> str:
    """A line break in a device's own words must not end it."""
    return "# " + "".join(char if char.isprintable() else "?" for char in text)
