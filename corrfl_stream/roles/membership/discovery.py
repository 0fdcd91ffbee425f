"""Rosters for senders that bring none: workers describe new nodes, and the trainer names the groups."""

from dataclasses import dataclass, field
from statistics import median_low

import numpy as np

from corrfl_schemas.blocks import Labels, Readings
from corrfl_schemas.control import Group, Roster
from corrfl_schemas.groups import name_groups
from corrfl_schemas.limits import MAX_CHANNELS, MAX_GROUPS, MAX_INTERVAL_MIN, MAX_NODES
from corrfl_schemas.liveness import Newcomer, Sighting

ENOUGH = 3
"""Readings of every new node before they are described, to tell their channels and intervals."""
PLENTY = 40
"""Readings of any one of them, after which the rest are not waited for."""
REPEAT_S = 5.0


@dataclass
class FirstReadings:
    minutes: list[int] = field(default_factory=list)
    channels: list[str] = field(default_factory=list)

    def add(self, minutes: list[int]) -> None:
        self.minutes = sorted({*self.minutes, *minutes[:PLENTY]})[:PLENTY]

    @property
    def interval_min(self) -> int:
        return min(median_low(np.diff(self.minutes).tolist() or [1]), MAX_INTERVAL_MIN)


@dataclass
class Discovery:
    """What a worker has seen of a room's nodes that are in no roster."""

    nodes: dict[str, FirstReadings] = field(default_factory=dict)
    labels: FirstReadings = field(default_factory=FirstReadings)
    told_s: float | None = None

    def meet_labels(self, labels: Labels) -> None:
        self.labels.add(labels.minutes[~np.isnan(labels.co2)].tolist())

    def meet(self, readings: Readings, roster: Roster | None) -> str | None:
        """Returns the reason if the room has no place for the node."""
        reported = ~np.isnan(readings.values)
        if not reported.any():
            return None
        glimpse = self.nodes.get(readings.node, FirstReadings())
        channels = sorted({*glimpse.channels, *np.array(readings.channels)[reported.any(axis=0)].tolist()})
        groups = list(roster.groups.values()) if roster else []
        if len(channels) > MAX_CHANNELS:
            return f"{readings.node}: a node has at most {MAX_CHANNELS} channels"
        if len({*self.nodes, readings.node}) + sum(len(group.nodes) for group in groups) > MAX_NODES:
            return f"{readings.node}: a room has at most {MAX_NODES} nodes"
        others = [tuple(other.channels) for node, other in self.nodes.items() if node != readings.node]
        if len({tuple(channels), *others, *(group.channels for group in groups)}) > MAX_GROUPS:
            return f"{readings.node}: a room has at most {MAX_GROUPS} groups, and this would be one more"
        glimpse.channels = channels
        glimpse.add(readings.minutes[reported.any(axis=1)].tolist())
        self.nodes[readings.node] = glimpse
        return None

    def sighting(self, room: str, now_s: float) -> Sighting | None:
        counts = [len(glimpse.minutes) for glimpse in self.nodes.values()]
        if not counts or (self.told_s is not None and now_s - self.told_s < REPEAT_S):
            return None
        if self.labels.minutes:
            counts.append(len(self.labels.minutes))
        if min(counts) < ENOUGH and max(counts) < PLENTY:
            return None
        self.told_s = now_s
        return Sighting(
            room=room,
            start=min(
                glimpse.minutes[0] for glimpse in (*self.nodes.values(), self.labels) if glimpse.minutes
            ),
            nodes={
                n: Newcomer(channels=tuple(g.channels), interval_min=g.interval_min)
                for n, g in self.nodes.items()
            },
            label_interval_min=self.labels.interval_min if len(self.labels.minutes) > 1 else None,
        )


def revise(roster: Roster | None, sighting: Sighting) -> Roster | None:
    """The roster with the nodes sighted, as far as the limits allow. None if it would not change."""
    nodes = {name: dict(group.nodes) for name, group in roster.groups.items()} if roster else {}
    known = {node for members in nodes.values() for node in members}
    new = [(node, seen) for node, seen in sorted(sighting.nodes.items()) if node not in known]
    new = new[: MAX_NODES - len(known)]
    named = {group.channels: name for name, group in roster.groups.items()} if roster else {}
    names = dict(
        list(name_groups((tuple(sorted(seen.channels)) for _, seen in new), named).items())[:MAX_GROUPS]
    )
    placed = [
        (names[key], node, seen) for node, seen in new if (key := tuple(sorted(seen.channels))) in names
    ]
    if not placed:
        return None
    for name, node, seen in placed:
        nodes.setdefault(name, {})[node] = seen.interval_min
    groups = {name: Group(channels=channels, nodes=nodes[name]) for channels, name in names.items()}
    if roster:
        return roster.model_copy(update={"groups": groups, "revision": roster.revision + 1})
    label_interval_min = sighting.label_interval_min or max(group.interval_min for group in groups.values())
    return Roster(
        room=sighting.room, start=sighting.start, groups=groups, label_interval_min=label_interval_min
    )
