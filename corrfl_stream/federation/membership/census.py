"""A live room's nodes, as a worker sees them, and the *sightings* that tell the trainer to revise the roster.

`Discovery` follows the nodes that no roster lists yet, and `Census` those that one does.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from corrfl_schemas.blocks import Labels, Readings
from corrfl_schemas.control import Channels, Roster
from corrfl_schemas.limits import MAX_CHANNELS, MAX_GROUPS, MAX_NODES
from corrfl_schemas.liveness import Newcomer, Sighting
from corrfl_schemas.sensing import DAY_MIN, FORGET_MIN, SILENT_INTERVALS
from corrfl_stream.federation.membership.sender import ENOUGH, Sender

IDLE_S = 600.0
"""How often a room is compared with its roster while no reading hints at a change."""
AGAIN_S = 60.0
"""How often a change is sighted again. A sighting may be lost, but each that is refused is a dead letter."""
NEW_AGAIN_S = 5.0
"""How often new nodes are sighted again, as their readings wait meanwhile."""
SAME_MINUTE_S = 60.0


@dataclass
class Discovery:
    nodes: dict[str, Sender] = field(default_factory=dict)
    labels: Sender = field(default_factory=Sender)
    due_s: float | None = None
    """When the next sighting is due."""

    def meet(self, readings: Readings, listed: Mapping[str, Channels], now_s: float) -> str | None:
        """Note a new node's readings. Returns the reason if the room, with its `listed` nodes, is full."""
        reported = Sender()
        reported.note(readings, now_s)
        if not reported.minutes:
            return None
        node, sender = readings.node, self.nodes.get(readings.node, Sender())
        channels = tuple(sorted(sender.channels | reported.channels))
        discovered = {name: tuple(sorted(other.channels)) for name, other in self.nodes.items()}
        room = {**listed, **discovered, node: channels}
        if len(channels) > MAX_CHANNELS:
            return f"{node}: a node has at most {MAX_CHANNELS} channels"
        if len(room) > MAX_NODES:
            return f"{node}: a room has at most {MAX_NODES} nodes"
        if len(set(room.values())) > MAX_GROUPS:
            return f"{node}: a room has at most {MAX_GROUPS} groups, and this would be one more"
        self.nodes.setdefault(node, sender).note(readings, now_s)
        return None

    def sighting(self, room: str, now_s: float) -> Sighting | None:
        """A sighting of the nodes that have sent enough. It does not wait for one that may never do so."""
        ready = {node: sender for node, sender in self.nodes.items() if len(sender.minutes) >= ENOUGH}
        if not ready:
            return None
        if self.due_s is None:
            self.due_s = now_s + SAME_MINUTE_S
        if now_s < self.due_s and (self.due_s - now_s <= NEW_AGAIN_S or self._awaits_one(ready)):
            return None
        self.due_s = now_s + NEW_AGAIN_S
        return Sighting(
            room=room,
            start=min(sender.first for sender in (*ready.values(), self.labels) if sender.first is not None),
            nodes={
                node: Newcomer(channels=tuple(sorted(own.channels)), interval_min=own.usual_interval_min)
                for node, own in ready.items()
            },
            label_interval_min=self.labels.usual_interval_min if self.labels.gaps_min else None,
        )

    def _awaits_one(self, ready: Mapping[str, Sender]) -> bool:
        """Whether one more node will be ready within this minute. Nodes that start together join together."""
        newest = max(sender.minutes[-1] for sender in ready.values())
        return any(
            len(sender.minutes) == ENOUGH - 1 and sender.minutes[-1] + sender.usual_interval_min == newest
            for sender in self.nodes.values()
        )


@dataclass
class Census:
    nodes: dict[str, Sender] = field(default_factory=dict)
    labels: Sender = field(default_factory=Sender)
    newest: int = 0
    """The newest minute that any of them has measured."""
    awake_since: int = 0
    """When the room last came back from a silence of a day or more."""
    due_s: float = 0
    """When it is next compared with its roster."""

    def follow(self, nodes: Collection[str], now_s: float) -> None:
        self.nodes = {node: self.nodes.get(node) or Sender(heard_s=now_s) for node in nodes}
        self.due_s = min(self.due_s, now_s)

    def sender_of(self, block: Readings | Labels) -> Sender:
        return self.nodes[block.node] if isinstance(block, Readings) else self.labels

    def note(self, roster: Roster, block: Readings | Labels, now_s: float) -> None:
        sender = self.sender_of(block)
        sender.note(block, now_s)
        if sender.minutes:
            if sender.minutes[-1] - self.newest > DAY_MIN:
                self.awake_since = next(minute for minute in sender.minutes if minute > self.newest + DAY_MIN)
            self.newest = max(self.newest, sender.minutes[-1])
            if self.due_s > now_s and not _is_as_listed(roster, block, sender.minutes):
                self.due_s = now_s

    def silent_min(self, roster: Roster, now_s: float) -> dict[str, int]:
        """For how long each silent node has been so. The longest silence comes first."""
        silences = {}
        for node, sender in self.nodes.items():
            allowed_min = SILENT_INTERVALS * roster.listing(node).interval_min
            last = sender.minutes[-1] if sender.minutes else None
            # After a silence of the whole room, a slow node needs its interval before it is heard again.
            behind_min = self.newest - last if last and self.newest - self.awake_since > allowed_min else 0
            if (silence_min := max(behind_min, int(now_s - sender.heard_s) // 60)) > allowed_min:
                silences[node] = silence_min
        return dict(sorted(silences.items(), key=lambda silence: -silence[1]))

    def staying(self, roster: Roster, now_s: float) -> dict[str, Channels]:
        """The listed nodes that would not give way to a new one."""
        silent = self.silent_min(roster, now_s)
        return {node: channels for node, channels in roster.channels_by_node.items() if node not in silent}

    def sighting(self, roster: Roster, arrivals: Mapping[str, Newcomer], now_s: float) -> Sighting | None:
        """How the room, with these new nodes, differs from its roster. None if it does not, or is not due."""
        if now_s < self.due_s and not arrivals:
            return None
        self.due_s, nodes = now_s + IDLE_S, dict(arrivals)
        for node, sender in self.nodes.items():
            listed = roster.listing(node)
            channels = sender.revised_channels(listed.channels)
            interval_min = sender.revised_interval_min(listed.interval_min)
            if (channels, interval_min) != listed:
                nodes[node] = Newcomer(channels=channels, interval_min=interval_min)
        silent = self.silent_min(roster, now_s)
        room = roster.channels_by_node | {node: seen.channels for node, seen in nodes.items()}
        gone = _giving_way(room, silent)
        label_interval_min = self.labels.revised_interval_min(roster.label_interval_min)
        if not nodes and not gone and label_interval_min == roster.label_interval_min:
            return None
        self.due_s = now_s + AGAIN_S
        return Sighting(
            room=roster.room,
            start=roster.start,
            nodes=dict([(node, seen) for node, seen in nodes.items() if node not in gone][:MAX_NODES]),
            label_interval_min=label_interval_min if self.labels.minutes else None,
            gone=gone,
        )


def _is_as_listed(roster: Roster, block: Readings | Labels, minutes: list[int]) -> bool:
    """Whether the block is one reading that came on time with all its channels, and so changes no roster.

    `minutes` are its sender's, with this reading among them.
    """
    if len(minutes) < 2 or block.minutes.tolist() != minutes[-1:]:
        return False
    gap_min = minutes[-1] - minutes[-2]
    if isinstance(block, Labels):
        return gap_min == roster.label_interval_min
    is_whole = not any(map(math.isnan, block.values[0].tolist()))
    return is_whole and (block.channels, gap_min) == roster.listing(block.node)


def _giving_way(room: Mapping[str, Channels], silent_min: Mapping[str, int]) -> tuple[str, ...]:
    """The nodes to retire.

    They are those that have been silent for a month. If the room has too many groups or nodes, as many other
    silent ones go as it takes, the longest silent first.
    """
    left = {node: channels for node, channels in room.items() if silent_min.get(node, 0) < FORGET_MIN}
    for node in silent_min:
        group = [other for other, channels in left.items() if channels == room[node]]
        if len(set(left.values())) > MAX_GROUPS and silent_min.keys() >= set(group):
            left = {other: channels for other, channels in left.items() if other not in group}
    for node in silent_min:
        if len(left) > MAX_NODES:
            left.pop(node, None)
    return tuple(node for node in room if node not in left)
