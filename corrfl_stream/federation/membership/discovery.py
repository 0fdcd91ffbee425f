"""The nodes that send readings and are in no roster yet, as a worker sees them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from corrfl_schemas.blocks import Readings
from corrfl_schemas.control import Channels
from corrfl_schemas.limits import MAX_CHANNELS, MAX_GROUPS, MAX_NODES
from corrfl_schemas.liveness import Newcomer, Sighting
from corrfl_stream.federation.membership.sender import ENOUGH, Sender

REPEAT_S = 5.0
"""Sightings may be lost, and the trainer may be down."""
SAME_MINUTE_S = 60.0


@dataclass
class Discovery:
    nodes: dict[str, Sender] = field(default_factory=dict)
    labels: Sender = field(default_factory=Sender)
    due_s: float | None = None
    """When to tell of those that are ready, or to tell again."""

    def meet(self, readings: Readings, listed: Mapping[str, Channels], now_s: float) -> str | None:
        """Returns the reason if the node has no place beside the `listed` ones."""
        reported = Sender()
        reported.note(readings, now_s)
        if not reported.minutes:
            return None
        node, sender = readings.node, self.nodes.get(readings.node, Sender())
        channels = tuple(sorted(sender.channels | reported.channels))
        room = {
            **listed,
            **{n: tuple(sorted(other.channels)) for n, other in self.nodes.items()},
            node: channels,
        }
        if len(channels) > MAX_CHANNELS:
            return f"{node}: a node has at most {MAX_CHANNELS} channels"
        if len(room) > MAX_NODES:
            return f"{node}: a room has at most {MAX_NODES} nodes"
        if len(set(room.values())) > MAX_GROUPS:
            return f"{node}: a room has at most {MAX_GROUPS} groups, and this would be one more"
        self.nodes.setdefault(node, sender).note(readings, now_s)
        return None

    def sighting(self, room: str, now_s: float) -> Sighting | None:
        """Of the nodes that have sent enough. One that may never speak again holds nobody up."""
        ready = {node: sender for node, sender in self.nodes.items() if len(sender.minutes) >= ENOUGH}
        if not ready:
            return None
        if self.due_s is None:
            self.due_s = now_s + SAME_MINUTE_S
        if now_s < self.due_s and (self.due_s - now_s <= REPEAT_S or self._awaits_one(ready)):
            return None
        self.due_s = now_s + REPEAT_S
        return Sighting(
            room=room,
            start=min(sender.first for sender in (*ready.values(), self.labels) if sender.first is not None),
            nodes={
                node: Newcomer(
                    channels=tuple(sorted(sender.channels)), interval_min=sender.usual_interval_min
                )
                for node, sender in ready.items()
            },
            label_interval_min=self.labels.usual_interval_min if self.labels.gaps_min else None,
        )

    def _awaits_one(self, ready: Mapping[str, Sender]) -> bool:
        """Nodes that start together are named together, whichever of them is first within the minute."""
        newest = max(sender.minutes[-1] for sender in ready.values())
        return any(
            len(sender.minutes) == ENOUGH - 1 and sender.minutes[-1] + sender.usual_interval_min == newest
            for sender in self.nodes.values()
        )
