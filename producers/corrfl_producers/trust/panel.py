"""A room's CO₂ sensors, and the one reading a minute that is believed.

>>> panel = Panel([Sensor("wall"), Sensor("desk")])
>>> panel.judge(np.arange(3), np.array([[900, 880], [400, 885], [910, 890]])).co2
array([900., 885., 910.])

A verdict rests on the readings up to its own minute, and never on where a block ends.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corrfl_producers.trust import rules
from corrfl_producers.trust.findings import Change, Finding
from corrfl_producers.trust.relay import RELAY
from corrfl_producers.trust.sensor import NEVER, Sensor

WORTH_PACKING = 16
WORTH_LOADING = 50_000
"""The readings in a block from which the compiled rules are faster, with numba loaded and without."""


class Judged(NamedTuple):
    co2: NDArray[np.float64]
    """(minutes,) the trusted CO₂, on the first sensor's scale plus any shortfall, or NaN."""
    dissent: NDArray[np.float64]
    """(minutes, 2) how much higher a working sensor reads than the room's CO₂, and how much that has grown
    lately."""
    rescaled: NDArray[np.bool_]
    """(minutes,) True where the step to `co2` may be a change of device, and not of air."""
    sources: NDArray[np.int64]
    """(minutes,) the place of the sensor that it came from, or −1."""
    verdicts: NDArray[np.int8]
    """(minutes, sensors)"""
    findings: list[Finding]


@dataclass
class Panel:
    sensors: list[Sensor] = field(default_factory=list)
    """The preferred first. Each stands in while all before it have failed."""

    @property
    def relayed(self) -> bool:
        """Whether the first is a *relay*: a room's labels, which may be one of the others' readings."""
        return bool(self.sensors) and self.sensors[0].name == RELAY

    def prefer(self, listed: Sequence[str], others: Sequence[str] = ()) -> None:
        """Take up the `listed` sensors in this order, and any `others` that are new behind them.

        One that is not listed keeps its place, so a spare keeps its offset while the first sensor is dead.
        """
        order = [sensor.name for sensor in self.sensors]
        if self.relayed and listed and RELAY not in listed:
            # The labels' sender has begun to name its sensors. The one that the labels were nearest to leads.
            order = [sensor.name for sensor in sorted(self.sensors[1:], key=lambda s: abs(s.offset_ppm))]
        known = (name for name in listed if name in order)
        order = [next(known) if name in listed else name for name in order]
        place = len(order)
        for name in reversed(listed):
            if name not in order:
                order.insert(0 if name == RELAY else place, name)
            place = order.index(name)
        self._set_sensors(order + [name for name in others if name not in order])

    def remove(self, name: str) -> None:
        self._set_sensors([sensor.name for sensor in self.sensors if sensor.name != name])

    def _set_sensors(self, names: list[str]) -> None:
        """Those that stay keep what is known of them."""
        known = {sensor.name: sensor for sensor in self.sensors}
        if list(known) == names:
            return
        old_first = self.sensors[0] if self.sensors else None
        self.sensors = [known.get(name) or Sensor(name) for name in names]
        if self.sensors and self.sensors[0] is not old_first:
            self._rebase(replace(self.sensors[0]))

    def _rebase(self, first: Sensor) -> None:
        for sensor in self.sensors:
            sensor.offset_ppm -= first.offset_ppm
            sensor.recent_offset_ppm = sensor.settled_offset_ppm = sensor.offset_ppm
            sensor.paired_min = min(sensor.paired_min, first.paired_min)
        self.sensors[0].paired_min, self.sensors[0].disagrees = 0, False

    def go_back_to(self, minute: int) -> None:
        """Make all that is remembered lie before this minute, for a clock that may have been set back."""
        by_min = max((sensor.heard_at + 1 - minute for sensor in self.sensors), default=0)
        for sensor in self.sensors if by_min > 0 else ():
            for name in (
                "paired_at",
                "heard_at",
                "trusted_at",
                "pause_since",
                "plateau_since",
                "calm_since",
                "busy_at",
            ):
                if (at := getattr(sensor, name)) != NEVER:
                    setattr(sensor, name, at - by_min)

    def judge(
        self,
        minutes: NDArray[np.int64],
        readings: NDArray[np.float64],
        motions: Sequence[NDArray[np.float64]] = (),
        held: NDArray[np.float64] | None = None,
    ) -> Judged:
        """`minutes` rise, also from call to call. `readings` is (minutes, sensors), NaN where none came.

        A sensor that is known to be gone has OFFLINE there, and is not waited for. `motions` has the
        (minutes,) values of each of the room's motion sensors, likewise. `held` is like `readings`, and has
        the values that were passed on although they were not known to be new.
        """
        motion = reduce(np.fmax, motions) if motions else np.full(len(minutes), np.nan)
        count, held = len(minutes), readings if held is None else held
        by_minute = (
            np.full(count, np.nan),
            np.zeros((count, 2)),
            np.zeros(count, np.bool_),
            np.full(count, -1),
        )
        results = (*by_minute, np.zeros(readings.shape, np.int8))
        if readings.size >= (WORTH_PACKING if "numba" in sys.modules else WORTH_LOADING):
            from corrfl_producers.trust import compiled

            found = compiled.judge_block(
                self.sensors, self.relayed, minutes, readings, held, motion, *results
            )
        else:
            found = rules.judge_block(
                self.sensors,
                self.relayed,
                minutes.tolist(),
                readings.tolist(),
                held.tolist(),
                motion.tolist(),
                *results,
            )
        return Judged(*results, [self._finding(*entry) for entry in found])

    def _finding(self, change: int, minute: int, place: int, other: int, ppm: float, since: int) -> Finding:
        names = self.sensors[place].name, self.sensors[other].name if other >= 0 else None
        return Finding(Change(change), minute, *names, ppm, since)


@dataclass
class LabelScreen:
    """For labels that their sender has not judged, taken as one sensor's readings."""

    panel: Panel = field(default_factory=lambda: Panel([Sensor("labels")]))
    idle: bool = False
    """The labels name their sensors, so their sender has judged them."""

    def keep(self, start: int, labels: NDArray[np.float64]) -> NDArray[np.float64]:
        """The labels of the minutes from `start`, with NaN for those not trusted. Give each minute once."""
        if self.idle:
            return labels
        judged = self.panel.judge(np.arange(start, start + len(labels)), labels[:, None])
        return np.where(np.isnan(judged.co2), np.nan, labels)


def warm_up() -> None:
    """Compile the rules now, so that no role stalls on its first long block."""
    import numba  # noqa: F401

    LabelScreen().keep(0, np.full(WORTH_PACKING, np.nan))
