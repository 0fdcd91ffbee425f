"""The labels of a room that is read from files. `trust/` holds the rules."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from corrfl_producers.minutes import usual_interval_min
from corrfl_producers.room import Series
from corrfl_producers.trust.findings import Finding
from corrfl_producers.trust.panel import Panel
from corrfl_producers.trust.rules import Change
from corrfl_producers.trust.sensor import PLAUSIBLE_PPM, Sensor, Verdict
from corrfl_schemas.errors import InputError

MAX_REMARKS = 3
"""Of one kind about one sensor."""
REASONS = {
    Verdict.IMPLAUSIBLE: f"CO₂ outside {PLAUSIBLE_PPM[0]:.0f}–{PLAUSIBLE_PPM[1]:,.0f} ppm is no label",
    Verdict.RESTART: "a jump to the value that a CO₂ sensor gives as it restarts is no label",
    Verdict.STUCK: "CO₂ from a stuck sensor is no label",
}


class NoLabels(InputError):
    """The room has no CO₂ to forecast."""


class Remark(NamedTuple):
    node: str
    what: str
    dropped: int
    warn: bool


class Labelling(NamedTuple):
    labels: Series
    remarks: list[Remark]
    """What was left out or looks wrong."""
    findings: list[Finding]


def choose_labels(room: str, nodes: Sequence[Series], label: str | None = None) -> Series:
    return label_room(room, nodes, label).labels


def label_room(room: str, nodes: Sequence[Series], label: str | None = None) -> Labelling:
    """The trusted CO₂ of the node `label`, or else of the one that reports most often, named after it.

    While that sensor has failed, the next one's readings stand in.
    """
    sensors = _in_order_of_preference(room, nodes, label)
    minutes = (
        sensors[0].minutes if len(sensors) == 1 else np.unique(np.concatenate([s.minutes for s in sensors]))
    )
    readings = np.full((len(minutes), len(sensors)), np.nan)
    for place, sensor in enumerate(sensors):
        readings[minutes.searchsorted(sensor.minutes), place] = sensor.values[:, 0]
    # As if each had just spoken, so that a spare does not step in before the first sensor's first reading.
    panel = Panel(
        [
            Sensor(s.name, s.interval_min, verdict=Verdict.TRUSTED.value, trusted_at=int(minutes[0]) - 1)
            for s in sensors
        ]
    )
    judged = panel.judge(minutes, readings)
    remarks = _remarks(judged.findings)
    for sensor, verdicts in zip(sensors, judged.verdicts.T, strict=True):
        remarks += [
            Remark(sensor.name, reason, count, count > len(sensor.minutes) / 100)
            for verdict, reason in REASONS.items()
            if (count := int(np.count_nonzero(verdicts == verdict.value)))
        ]
    kept, first = judged.sources >= 0, sensors[0]
    if not kept.any():
        raise NoLabels(f"Room {room} has no co2 reading that can be trusted: {remarks[-1].what}.")
    labels = Series(first.name, ("co2",), minutes[kept], judged.co2[kept, None], first.interval_min)
    return Labelling(labels, remarks, judged.findings)


def _in_order_of_preference(room: str, nodes: Sequence[Series], label: str | None) -> list[Series]:
    sensors = [_co2_of(node) for node in nodes if "co2" in node.channels]
    if not sensors:
        found = ", ".join(sorted({channel for node in nodes for channel in node.channels})) or "none"
        raise NoLabels(
            f"Room {room} has no co2 column (its channels: {found}). Add a file with the room's CO₂ in ppm, "
            'or set channel = "co2" for its column in corrfl.toml, which `corrfl inspect --write` starts.'
        )
    low, high = PLAUSIBLE_PPM
    useless = {s.name for s in sensors if not ((s.values >= low) & (s.values <= high)).any()}
    if len(useless) == len(sensors):
        raise NoLabels(
            f"Room {room} has no co2 reading from {low:.0f} to {high:,.0f} ppm. "
            "If it is in another unit, set that in corrfl.toml, which `corrfl inspect --write` starts."
        )
    return sorted(sensors, key=lambda s: (s.name in useless, s.name != label, s.interval_min, s.name))


def _co2_of(node: Series) -> Series:
    co2 = node.values[:, node.channels.index("co2")]
    minutes = node.minutes[taken := ~np.isnan(co2)]
    return Series(node.name, ("co2",), minutes, co2[taken, None], usual_interval_min(minutes))


def _remarks(findings: list[Finding]) -> list[Remark]:
    faults: dict[tuple[str, Change], list[Finding]] = {}
    for finding in findings:
        if finding.change in (Change.STUCK, Change.DISAGREES, Change.DRIFTS):
            faults.setdefault((finding.sensor, finding.change), []).append(finding)
    return [Remark(f.sensor, str(f), 0, True) for same in faults.values() for f in same[:MAX_REMARKS]]
