"""A first configuration, from whatever a broker carries."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from corrfl_producers.mqtt.payloads import COMPONENTS, read_report

MAX_FOUND = 10_000


@dataclass
class Scan:
    channels: Mapping[str, str]
    found: dict[str, set[str]] = field(default_factory=dict)

    def hear(self, topic: str, payload: bytes) -> None:
        levels = topic.split("/")
        if levels[-1] in ("set", "get", "config"):
            return
        esphome = len(levels) > 3 and levels[-3] in COMPONENTS
        depth = len(levels) - (3 if esphome else 0 if payload.lstrip().startswith(b"{") else 1)
        with suppress(ValueError):
            report = read_report(levels[depth:], payload, self.channels)
            if depth and report and report.values and len(self.found) < MAX_FOUND:
                self.found.setdefault("/".join(levels[:depth]), set()).update(
                    h.channel for h in report.values
                )

    def toml(self) -> str:
        lines = [
            f"  {json.dumps(topic, ensure_ascii=False)},  # {', '.join(sorted(channels))}"
            for topic, channels in sorted(self.found.items())
        ]
        advice = "# Put the room's name after the dot, and make one such list for each room."
        return "\n".join([advice, "sensors.room = [", *lines, "]"])
