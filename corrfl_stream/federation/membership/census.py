"""A live room's listed nodes, as a worker sees them, and how they have come to differ from the roster."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from corrfl_schemas.blocks import Labels, Readings
from corrfl_schemas.control import Channels, Roster
from corrfl_schemas.limits import MAX_GROUPS, MAX_NODES
from corrfl_schemas.liveness import Newcomer, Sighting
from corrfl_schemas.sensing import SILENT_INTERVALS
from corrfl_stream.federation.membership.sender import Sender

RETIRE_AFTER_MIN = 30 * 1440
IDLE_S = 600.0
"""How often a room that sends nothing is looked at."""
AGAIN_S = 60.0
"""And one that differs from its roster. A sighting may be lost, but each that is refused is a dead letter."""


@dataclass
class Census:
    nodes: dict[str, Sender] = field(default_factory=dict)
    labels: Sender = field(default_factory=Sender)
    newest: int = 0
    """The newest minute that any of them has measured."""
    awake_since: int = 0
    """The end of the last day or more in which none did."""
    due_s: float = 0

    def follow(self, nodes: Collection[str], now_s: float) -> None:
        self.nodes = {node: self.nodes.get(node) or Sender(heard_s=now_s) for node in nodes}

    def sender_of(self, block: Readings | Labels) -> Sender:
        return self.nodes[block.node] if isinstance(block, Readings) else self.labels

    def note(self, block: Readings | Labels, now_s: float) -> None:
        sender = self.sender_of(block)
        sender.note(block, now_s)
        if sender.minutes:
            if sender.minutes[-1] - self.newest > 1440:
                self.awake_since = next(minute for minute in sender.minutes if minute > self.newest + 1440)
            self.newest, self.due_s = max(self.newest, sender.minutes[-1]), min(self.due_s, now_s)

    def silent_min(self, roster: Roster, now_s: float) -> dict[str, int]:
        """The nodes that have missed their readings, and for how long, the longest first."""
        silences = {}
        for node, sender in self.nodes.items():
            allowed_min = SILENT_INTERVALS * roster.listing(node).interval_min
            last = sender.minutes[-1] if sender.minutes else None
            # After a silence of the whole room, a slow node is not the first to speak.
            behind_min = self.newest - last if last and self.newest - self.awake_since > allowed_min else 0
            if (silence_min := max(behind_min, int(now_s - sender.heard_s) // 60)) > allowed_min:
                silences[node] = silence_min
        return dict(sorted(silences.items(), key=lambda silence: -silence[1]))

    def staying(self, roster: Roster, now_s: float) -> dict[str, Channels]:
        """The listed nodes that would not give way to a new one."""
        silent = self.silent_min(roster, now_s)
        return {node: channels for node, channels in roster.channels_by_node.items() if node not in silent}

    def sighting(self, roster: Roster, arrivals: Mapping[str, Newcomer], now_s: float) -> Sighting | None:
        if now_s < self.due_s and not arrivals:
            return None
        self.due_s, nodes = now_s + IDLE_S, dict(arrivals)
        for node, sender in self.nodes.items():
            listed = roster.listing(node)
            now = sender.channels_now(listed.channels), sender.interval_min(listed.interval_min)
            if now != listed:
                nodes[node] = Newcomer(channels=now[0], interval_min=now[1])
        silent = self.silent_min(roster, now_s)
        room = roster.channels_by_node | {node: seen.channels for node, seen in nodes.items()}
        gone = _giving_way(room, silent)
        label_interval_min = self.labels.interval_min(roster.label_interval_min)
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


def _giving_way(room: Mapping[str, Channels], silent_min: Mapping[str, int]) -> tuple[str, ...]:
    """Those silent for a month. If the room is too full, as many others as it takes, the longest first."""
    left = {node: channels for node, channels in room.items() if silent_min.get(node, 0) < RETIRE_AFTER_MIN}
    for node in silent_min:
        group = [other for other, channels in left.items() if channels == room[node]]
        if len(set(left.values())) > MAX_GROUPS and silent_min.keys() >= set(group):
            left = {other: channels for other, channels in left.items() if other not in group}
    for node in silent_min:
        if len(left) > MAX_NODES:
            left.pop(node, None)
    return tuple(node for node in room if node not in left)
