"""Which devices are in which room, as the user lists them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from corrfl_producers.mqtt.holds import Holds
from corrfl_producers.mqtt.topics import HUB_STATE, device_topic, possible_hubs


@dataclass(frozen=True)
class Wiring:
    sensors: Mapping[str, Sequence[str]]
    """By room, each device's topic. A `*` stands for any part of one level."""
    labels: Sequence[str] = ()
    """The nodes whose CO₂ is preferred."""
    channels: Mapping[str, str] = field(default_factory=dict)
    holds: Holds = field(default_factory=Holds)
    ours: Sequence[str] = ()
    """The topics under which the bridge itself publishes."""

    @property
    def subscriptions(self) -> list[str]:
        topics = [device_topic(topic) for room in self.sensors.values() for topic in room]
        filters = {"/".join("+" if "*" in level else level for level in t.split("/")) for t in topics}
        hubs = {hub + HUB_STATE for topic in filters for hub in possible_hubs(topic)}
        return sorted({f"{topic}/#" for topic in filters} | hubs)
