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
from corrfl_producers.trust.sensor import Sensor, Verdict

WORTH_PACKING = 16
WORTH_LOADING = 50_000
"""The readings in a block from which the compiled rules are faster, with numba loaded and without."""


class Judged(NamedTuple):
    co2: NDArray[np.float64]
    """(minutes,) the trusted CO₂, as the first sensor would read it, or NaN."""
    sources: NDArray[np.int64]
    """(minutes,) the place of the sensor that it came from, or −1."""
    verdicts: NDArray[np.int8]
    """(minutes, sensors)"""
    findings: list[Finding]


@dataclass
class Panel:
    sensors: list[Sensor] = field(default_factory=list)
    """The preferred first. Each stands in while all before it have failed."""
    relayed: bool = False
    """Whether the first is a *relay*: a room's labels, which may be one of the others' readings."""

    def seat(self, names: Sequence[str]) -> None:
        """Make these the sensors, in this order. Those that stay keep what is known of them."""
        known = {sensor.name: sensor for sensor in self.sensors}
        if list(known) == list(names):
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

    def lose(self, name: str) -> None:
        """The sensor is known to be gone, so it is not waited for."""
        for sensor in self.sensors:
            if sensor.name == name and sensor.verdict == Verdict.TRUSTED:
                sensor.verdict = Verdict.NONE.value

    def judge(
        self,
        minutes: NDArray[np.int64],
        readings: NDArray[np.float64],
        motions: Sequence[NDArray[np.float64]] = (),
    ) -> Judged:
        """`minutes` rise, also from call to call. `readings` is (minutes, sensors), NaN where none came.

        `motions` has the (minutes,) values of each of the room's motion sensors, likewise.
        """
        motion = reduce(np.fmax, motions) if motions else np.full(len(minutes), np.nan)
        results = np.full(len(minutes), np.nan), np.full(len(minutes), -1), np.zeros(readings.shape, np.int8)
        if readings.size >= (WORTH_PACKING if "numba" in sys.modules else WORTH_LOADING):
            from corrfl_producers.trust import compiled

            found = compiled.judge_block(self.sensors, self.relayed, minutes, readings, motion, *results)
        else:
            found = rules.judge_block(
                self.sensors, self.relayed, minutes.tolist(), readings.tolist(), motion.tolist(), *results
            )
        return Judged(*results, [self._finding(*entry) for entry in found])

    def _finding(self, change: int, minute: int, place: int, other: int, ppm: float, since: int) -> Finding:
        names = self.sensors[place].name, self.sensors[other].name if other >= 0 else None
        return Finding(Change(change), minute, *names, ppm, since)


@dataclass
class LabelScreen:
    """For labels from any sender, taken as one sensor's readings."""

    panel: Panel = field(default_factory=lambda: Panel([Sensor("labels")]))

    def keep(self, start: int, labels: NDArray[np.float64]) -> NDArray[np.float64]:
        """The labels of the minutes from `start`, with NaN for those not trusted. Give each minute once."""
        return self.panel.judge(np.arange(start, start + len(labels)), labels[:, None]).co2


def warm_up() -> None:
    """Compile the rules now, so that no role stalls on its first long block."""
    import numba  # noqa: F401

    LabelScreen().keep(0, np.full(WORTH_PACKING, np.nan))
