"""Zigbee2MQTT's own state, which tells what its devices' messages are worth."""

from dataclasses import dataclass, field

from corrfl_producers.mqtt.freshness import Arrival
from corrfl_producers.mqtt.payloads import Statement
from corrfl_producers.mqtt.profiles import TopicKind
from corrfl_producers.mqtt.topics import topics_above
from corrfl_schemas.sensing import NEVER

MAX_HUBS = 1000
STARTING_MIN = 1


@dataclass
class Hub:
    online: bool = True
    started_at: int = NEVER
    cache_sent: set[str] = field(default_factory=set)
    """The devices whose cached state it has sent since it started."""


@dataclass
class Hubs:
    by_topic: dict[str, Hub] = field(default_factory=dict)

    def take(self, topic: str, online: bool | None, retained: bool, minute: int) -> None:
        if online is None or (topic not in self.by_topic and len(self.by_topic) >= MAX_HUBS):
            return
        hub = self.by_topic.setdefault(topic, Hub())
        if not retained and (hub.online or not online):
            hub.cache_sent = set()
        hub.online, hub.started_at = online, minute if online and not retained else hub.started_at

    def of(self, device: str) -> Hub | None:
        return next((self.by_topic[t] for t in reversed(topics_above(device)) if t in self.by_topic), None)

    def reaches(self, device: str) -> bool:
        hub = self.of(device)
        return hub is None or hub.online

    def arrival(self, device: str, statement: Statement, retained: bool, minute: int) -> Arrival:
        if statement.kind is not TopicKind.STATE:
            return Arrival(minute, retained)
        hub, starting, cached = self.of(device), False, False
        if hub and not retained and (not hub.online or minute - hub.started_at <= STARTING_MIN):
            starting, cached = True, device not in hub.cache_sent
            hub.cache_sent.add(device)
        signs = "zigbee2mqtt" in device or any(value.path == ("linkquality",) for value in statement.values)
        return Arrival(minute, retained, starting, cached, repeating=bool(hub) or signs)
