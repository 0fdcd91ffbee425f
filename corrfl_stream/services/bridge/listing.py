"""What a bridge has listed and retained, which it must know to take away what its list no longer has."""

import re
from collections.abc import Mapping, Sequence

from pydantic import BaseModel, ConfigDict, Field

from corrfl_producers.mqtt.topics import node_name
from corrfl_schemas.control import RetireOrder
from corrfl_schemas.limits import MAX_NAME_CHARS


class Listing(BaseModel):
    """It is stored, in the format of `store.VERSION`."""

    model_config = ConfigDict(extra="forbid")

    nodes: dict[str, set[str]] = Field(default_factory=dict)
    """By room, those listed by name and those that a `*` has matched. Never another sender's."""
    retained: dict[str, set[str]] = Field(default_factory=dict)
    """By room, the topics under which the MQTT broker may hold a message of ours."""
    retired: set[str] = Field(default_factory=set)
    """Rooms that are listed, and that `corrfl retire` has taken out."""

    def relist(self, sensors: Mapping[str, Sequence[str]], minute: int) -> list[RetireOrder]:
        """Take up a list of each room's topics. Returns an order for each room and node that has left."""
        gone: list[tuple[str, str | None]] = [(room, None) for room in self.nodes if room not in sensors]
        before, self.nodes = self.nodes, {}
        for room, topics in sensors.items():
            names = [node_name(topic) for topic in topics]
            listed = re.compile("|".join(".*".join(map(re.escape, name.split("*"))) for name in names))
            kept = set(filter(listed.fullmatch, before.get(room, ())))
            gone += [(room, node) for node in sorted(before.get(room, set()) - kept)]
            self.nodes[room] = kept | {n for n in names if "*" not in n and 0 < len(n) <= MAX_NAME_CHARS}
        self.retired &= self.nodes.keys()
        return [RetireOrder(room=room, node=node, time=minute, for_good=False) for room, node in gone]
