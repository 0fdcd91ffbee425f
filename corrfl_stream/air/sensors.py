"""The CO₂ that a room's controller may trust, and the events about its CO₂ sensors."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from corrfl_producers.trust.findings import Change, Finding
from corrfl_producers.trust.offsets import PAIRED_MIN
from corrfl_producers.trust.panel import Panel
from corrfl_producers.trust.relay import RELAY
from corrfl_producers.trust.verdicts import is_working
from corrfl_schemas.liveness import Event
from corrfl_schemas.outlook import SensorStatus
from corrfl_stream.air.estimate.cues import CHANNELS
from corrfl_stream.arrays import Floats

NO_NODE, UNNAMED = "labels", "the CO₂ sensor"
"""What labels that are no node's readings are called, in reports and in sentences."""
_CO2, _MOTION = CHANNELS.index("co2"), CHANNELS.index("pir")


@dataclass
class SensorWatch:
    panel: Panel = field(default_factory=Panel)
    set_aside: bool = False
    """The sensor that was followed has been found stuck, and there has been no reading to trust since."""
    labels_blamed: bool = False
    """Whether the labels were called stuck with no node to name."""

    def judge(
        self,
        room: str,
        minutes: NDArray[Any],
        co2: Mapping[str, Floats],
        devices: Mapping[str, Floats],
        events: list[Event],
    ) -> None:
        """Fill in the sensors' part of each `Minute`. The readings are those of `Controller.advance`."""
        start, known = int(minutes["minute"][0]), {sensor.name for sensor in self.panel.sensors}
        others = devices.keys() - known - co2.keys()
        new = sorted(name for name in others if not np.isnan(devices[name][:, _CO2]).all())
        if RELAY in co2:
            self.panel.prefer([RELAY, *sorted({*known, *new} - {RELAY})])
        else:
            self.panel.prefer(list(co2), new)
        readings, held = np.full((2, len(minutes), len(self.panel.sensors)), np.nan)
        for place, sensor in enumerate(self.panel.sensors):
            if sensor.name in devices:
                held[:, place] = devices[sensor.name][:, _CO2]
            readings[:, place] = co2.get(sensor.name, held[:, place])
        followed = next((place for place, sensor in enumerate(self.panel.sensors) if sensor.given_ppm), 0)
        motions = [rows[:, _MOTION] for rows in devices.values()]
        judged = self.panel.judge(minutes["minute"], readings, motions, held)

        stuck_rows = [0] * self.set_aside
        for finding in judged.findings:
            row = finding.minute - start
            sources = [followed, *judged.sources[:row][judged.sources[:row] >= 0][-1:]]
            if finding.change == Change.STUCK and finding.sensor == self.panel.sensors[sources[-1]].name:
                stuck_rows.append(row)
            if self._is_news(finding):
                node = None if finding.sensor == RELAY else finding.sensor
                events.append(self._worded(finding).event(room, node))
        for row in stuck_rows:
            minutes["set_aside"][row:] |= np.logical_and.accumulate(np.isnan(judged.co2[row:]))
        self.set_aside = bool(minutes["set_aside"][-1])
        minutes["reading"], minutes["rescaled"] = judged.co2, judged.rescaled
        minutes["dissent"], minutes["dissent_growth"] = judged.dissent.T

    def _is_news(self, finding: Finding) -> bool:
        """Labels that are stuck with their node are reported once, under the node's name."""
        if finding.sensor != RELAY or finding.change not in (Change.STUCK, Change.MENDED):
            return True
        blamed, self.labels_blamed = self.labels_blamed, finding.change == Change.STUCK and not finding.other
        return blamed or self.labels_blamed

    @staticmethod
    def _worded(finding: Finding) -> Finding:
        sensor, other = (UNNAMED if name == RELAY else name for name in (finding.sensor, finding.other))
        return replace(finding, sensor=sensor or UNNAMED, other=other)

    def statuses(self) -> dict[str, SensorStatus]:
        """Each node with CO₂, and the labels if they are blamed or there is no such node."""
        nodes = {
            sensor.name: SensorStatus(
                stuck=sensor.stuck,
                disagrees=sensor.disagrees,
                drifting=sensor.drifting_min > 0,
                offset_ppm=round(-sensor.offset_ppm) if sensor.paired_min >= PAIRED_MIN else None,
                shortfall_ppm=sensor.shortfall_ppm,
            )
            for sensor in self.panel.sensors
        }
        if (labels := nodes.pop(RELAY, None)) and (self.labels_blamed or not nodes):
            return {NO_NODE: labels.model_copy(update={"stuck": self.labels_blamed})} | nodes
        return nodes

    @property
    def followed(self) -> str | None:
        """The node that the newest trusted CO₂ came from. None before any, and while it is set aside."""
        source = next((sensor for sensor in self.panel.sensors if sensor.in_charge), None)
        if source is None or self.set_aside:
            return None
        if source.name != RELAY:
            return source.name
        working = [node for node in self.panel.sensors[1:] if is_working(node, source.trusted_at)]
        origin = max(working, key=lambda node: node.relayed, default=None)
        return origin.name if origin and origin.relayed else NO_NODE
