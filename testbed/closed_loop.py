"""A simulated room whose fan follows a controller, so that acting on a warning changes what is learned."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from corrfl_producers.climate import EXHALED_M3_PER_MIN, IDLE_CHANGES_PER_H, SENSOR_LAG_MIN, START_S, meetings
from corrfl_schemas.sensing import DAY_MIN, WEEK_MIN
from corrfl_stream.air.choices import Policy
from corrfl_stream.air.control.policy import Switch
from corrfl_stream.air.controller import Controller
from corrfl_stream.arrays import Floats
from corrfl_stream.compiled import use_compiler
from corrfl_stream.offline.switching import switched


class FannedRoom:
    """The same meeting room with no schedule for its fan: it runs as it is told, FAN_LAG_MIN later.

    It is several copies of one room, with the same people and noise, so that controllers can be compared.
    """

    VOLUME_M3, OUTDOOR_PPM, NOISE_PPM = 60.0, 415.0, 3.5
    FAN_CHANGES_PER_H = 5.5
    """At full speed, on top of the idle room's."""
    FAN_LAG_MIN = 10

    def __init__(self, days: int, copies: int, rng: np.random.Generator) -> None:
        self._inflow_ppm = meetings(days, rng).sum(axis=0) * EXHALED_M3_PER_MIN / self.VOLUME_M3 * 1e6
        self._noise_ppm = self.NOISE_PPM * rng.standard_normal(days * DAY_MIN)
        self._mixed_ppm, self._excess_ppm = np.zeros((2, copies))
        self._minute = 0

    def advance(self, fan: Floats) -> tuple[Floats, Floats]:
        """The true CO₂ and the readings of the next FAN_LAG_MIN minutes, from the orders of the last ones.

        Each is (FAN_LAG_MIN, copies), and an order is a speed from 0 to 1.
        """
        minutes = slice(self._minute, self._minute + self.FAN_LAG_MIN)
        kept = np.exp(-(IDLE_CHANGES_PER_H + self.FAN_CHANGES_PER_H * fan) / 60)
        reached = -np.expm1(-1 / SENSOR_LAG_MIN)
        co2_ppm = np.empty_like(kept)
        for t, inflow_ppm in enumerate(self._inflow_ppm[minutes]):
            self._mixed_ppm = kept[t] * self._mixed_ppm + inflow_ppm
            self._excess_ppm += reached * (self._mixed_ppm - self._excess_ppm)
            co2_ppm[t] = self.OUTDOOR_PPM + self._excess_ppm
        self._minute = minutes.stop
        return co2_ppm, np.round(co2_ppm + self._noise_ppm[minutes, None])


class Rule(Protocol):
    def steer(self, start: int, readings: Floats) -> Floats:
        """The fan's speed from 0 to 1 at each minute from `start`, each from the readings up to it."""
        ...


@dataclass
class OnWarning:
    """The fan is wired to `ventilate`."""

    controller: Controller = field(default_factory=lambda: Controller("room"))

    def steer(self, start: int, readings: Floats) -> Floats:
        made = self.controller.advance(START_S // 60 + start, len(readings), {"wall": readings}, {})
        return made.outlooks.ventilate.astype(np.float64)


@dataclass
class OnThreshold:
    """On at a level, and off once CO₂ is `hysteresis_ppm` under it, with the least times of `ventilate`."""

    level_ppm: float
    hysteresis_ppm: float
    switch: Switch = field(default_factory=Switch)

    def steer(self, start: int, readings: Floats) -> Floats:
        high, released = readings >= self.level_ppm, readings < self.level_ppm - self.hysteresis_ppm
        return switched(self.switch, start, high, high, released, Policy()).astype(np.float64)


@dataclass
class Proportional:
    """Full speed at a level, and less in proportion over the `band_ppm` under it. It needs a variable fan."""

    level_ppm: float
    band_ppm: float

    def steer(self, start: int, readings: Floats) -> Floats:
        return np.minimum(np.maximum(1 + (readings - self.level_ppm) / self.band_ppm, 0.0), 1.0)


@dataclass(frozen=True)
class LoopWeeks:
    """Each is (weeks, controllers)."""

    over_min: Floats
    """With the true CO₂ at or over the threshold."""
    air_m3: Floats
    """What the fan moved."""
    starts: Floats


def close_loop(controllers: Sequence[Rule], weeks: int, threshold_ppm: float, seed: int) -> LoopWeeks:
    """Give each controller its own copy of one simulated room."""
    use_compiler()
    room = FannedRoom(7 * weeks, len(controllers), np.random.default_rng(seed))
    lag_min = room.FAN_LAG_MIN
    co2 = np.empty((weeks * WEEK_MIN, len(controllers)))
    # A row is what the fan does in that minute. No order shows before the lag is over, so that is the stride.
    fan = np.zeros((len(co2) + lag_min, len(controllers)))
    for start in range(0, len(co2), lag_min):
        co2[start : start + lag_min], readings = room.advance(fan[start : start + lag_min])
        for copy, controller in enumerate(controllers):
            fan[start + lag_min : start + 2 * lag_min, copy] = controller.steer(start, readings[:, copy])
    fan = fan[: len(co2)]
    by_minute = (
        co2 >= threshold_ppm,
        fan * room.FAN_CHANGES_PER_H * room.VOLUME_M3 / 60,
        np.diff(np.ceil(fan), axis=0, prepend=0) > 0,
    )
    return LoopWeeks(*(a.reshape(weeks, WEEK_MIN, -1).sum(axis=1, dtype=np.float64) for a in by_minute))
