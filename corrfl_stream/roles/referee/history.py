"""What the referee knows of a room from its files."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from corrfl_schemas.blocks import Labels, Readings
from corrfl_stream.roles.core.inbox import CHUNK_MIN, spread
from corrfl_stream.roles.outlook.sensors import SensorWatch


@dataclass(frozen=True)
class History:
    """All of a room's readings and labels, in order of time, including those that are withheld."""

    nodes: Mapping[str, Readings]
    labels: Labels
    zone: str = "UTC"

    @cached_property
    def trusted(self) -> Labels:
        """The labels that the outlook would trust. Nothing is scored against a stuck sensor."""
        labels, watch, kept = self.labels, SensorWatch(), []
        if not len(labels.minutes):
            return labels
        sensors = [node for node in self.nodes.values() if {"co2", "pir"} & set(node.channels)]
        first = int(min([labels.minutes[0], *(node.minutes[0] for node in sensors)]))
        for start in range(first, int(labels.minutes[-1]) + 1, CHUNK_MIN):
            stop = start + CHUNK_MIN
            nodes = {n.node: (n.channels, spread(n.minutes, n.values, start, stop)) for n in sensors}
            co2 = spread(labels.minutes, labels.co2, start, stop)
            kept.append((watch.advance(labels.room, start, co2, nodes, []).labels == co2)[~np.isnan(co2)])
        rows = np.concatenate(kept)
        return Labels(labels.room, labels.minutes[rows], labels.co2[rows])
