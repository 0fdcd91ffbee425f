"""The CO₂ that the outlook may trust, and the events about a room's CO₂ sensors."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corrfl_producers.trust.findings import Change, Finding
from corrfl_producers.trust.offsets import PAIRED_MIN
from corrfl_producers.trust.panel import Panel
from corrfl_producers.trust.sensor import Sensor
from corrfl_producers.trust.verdicts import is_working
from corrfl_schemas.messages import Message
from corrfl_schemas.outlook import SensorStatus
from corrfl_stream.learning.arrays import Floats
from corrfl_stream.roles.core.watermarks import LABELS

NO_NODE, UNNAMED = "labels", "the CO₂ sensor"
"""What labels that are no node's readings are called, in reports and in sentences."""

Nodes = Mapping[str, tuple[tuple[str, ...], Floats]]
"""By node, its channels and its (minutes, channels) values, with NaN where none came."""


class TrustedCo2(NamedTuple):
    labels: Floats
    """(minutes,) NaN where there is nothing to trust. Where the labels fail, a second sensor's readings."""
    set_aside: NDArray[np.bool_]
    """(minutes,) True from when the labels are found stuck until there is a reading to trust."""


@dataclass
class SensorWatch:
    panel: Panel = field(default_factory=lambda: Panel([Sensor(LABELS)], relayed=True))
    set_aside: bool = False
    labels_blamed: bool = False
    """Whether the labels were called stuck with no node to name."""

    def advance(self, room: str, start: int, labels: Floats, nodes: Nodes, out: list[Message]) -> TrustedCo2:
        """The minutes from `start`, each given once. Events go to `out`."""
        co2 = {node: rows[:, names.index("co2")] for node, (names, rows) in nodes.items() if "co2" in names}
        absent = [sensor.name for sensor in self.panel.sensors[1:] if sensor.name not in nodes]
        seats = [LABELS, *sorted([*co2, *absent])]
        self.panel.seat(seats)
        readings = np.empty((len(labels), len(seats)))
        readings[:, 0] = labels
        for place, node in enumerate(seats[1:], 1):
            readings[:, place] = co2.get(node, np.nan)
        motions = [rows[:, names.index("pir")] for names, rows in nodes.values() if "pir" in names]
        judged = self.panel.judge(np.arange(start, start + len(labels)), readings, motions)
        stuck_rows = []
        for finding in judged.findings:
            if finding.sensor == LABELS and finding.change == Change.STUCK:
                stuck_rows.append(finding.minute - start)
            if self._is_news(finding):
                out.append(
                    self._worded(finding).event(room, None if finding.sensor == LABELS else finding.sensor)
                )
        return TrustedCo2(judged.co2, self._set_aside(judged.co2, stuck_rows))

    def _is_news(self, finding: Finding) -> bool:
        """Labels that are stuck with their node are reported once, under the node's name."""
        if finding.sensor != LABELS or finding.change not in (Change.STUCK, Change.MENDED):
            return True
        blamed, self.labels_blamed = self.labels_blamed, finding.change == Change.STUCK and not finding.other
        return blamed or self.labels_blamed

    @staticmethod
    def _worded(finding: Finding) -> Finding:
        sensor, other = (UNNAMED if name == LABELS else name for name in (finding.sensor, finding.other))
        return replace(finding, sensor=sensor or UNNAMED, other=other)

    def _set_aside(self, co2: Floats, stuck_rows: list[int]) -> NDArray[np.bool_]:
        aside = np.zeros(len(co2), bool)
        for row in [0] * self.set_aside + stuck_rows:
            aside[row:] |= np.logical_and.accumulate(np.isnan(co2[row:]))
        self.set_aside = bool(aside[-1]) if len(aside) else self.set_aside
        return aside

    def retire(self, node: str) -> None:
        self.panel.seat([sensor.name for sensor in self.panel.sensors if sensor.name != node])

    def statuses(self) -> dict[str, SensorStatus]:
        """Each node with CO₂, and the labels if they are blamed or there is no such node."""
        nodes = {
            sensor.name: SensorStatus(
                stuck=sensor.stuck,
                disagrees=sensor.disagrees,
                drifting=sensor.drifting_min > 0,
                offset_ppm=round(-sensor.offset_ppm) if sensor.paired_min >= PAIRED_MIN else None,
            )
            for sensor in self.panel.sensors[1:]
        }
        labels = {NO_NODE: SensorStatus(stuck=self.labels_blamed)} if self.labels_blamed or not nodes else {}
        return labels | nodes

    @property
    def followed(self) -> str | None:
        """The node that the newest trusted CO₂ came from. None before any, and while it is set aside."""
        labels, *nodes = self.panel.sensors
        source = next((sensor for sensor in self.panel.sensors if sensor.in_charge), None)
        if source is None or self.set_aside:
            return None
        if source is not labels:
            return source.name
        working = [node for node in nodes if is_working(node, labels.trusted_at)]
        origin = max(working, key=lambda node: node.relayed, default=None)
        # Once its first sensor has failed, the bridge sends a spare's readings plus an offset.
        return origin.name if origin and (origin.relayed or len(working) == 1 < len(nodes)) else NO_NODE
