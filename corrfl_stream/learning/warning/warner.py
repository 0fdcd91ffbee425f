"""One room's warnings, minute by minute: a random walk as wide as the room's steps have been."""

from dataclasses import dataclass

import numpy as np

from corrfl_stream.learning.arrays import Floats, Ints
from corrfl_stream.learning.warning.policy import Bools, Policy, Switch

AHEAD_MIN = (15, 30, 60)


@dataclass(frozen=True)
class Present:
    """What is known of m consecutive minutes. Each array is (m,)."""

    start: int
    week_min: Ints
    """The local minute of the week, from Monday 00:00."""
    reading: Floats
    """The trusted CO₂ that was really taken in this minute, else NaN. Nothing else is learned from."""
    co2: Floats
    low: Floats
    high: Floats
    """The room's CO₂ and its band, on any basis. NaN where nothing is known."""
    measured: Bools


@dataclass(frozen=True)
class Warnings:
    co2: Floats
    low: Floats
    high: Floats
    """(m, 3), a column for each of AHEAD_MIN. These and the risk are NaN where nothing is known."""
    risk: Floats
    ventilate: Bools


@dataclass
class Learned:
    step_ppm: float = 10.0


@dataclass
class Flight:
    switch: Switch
    last_ppm: float = 0.0


@dataclass
class Warner:
    learned: Learned
    flight: Flight

    @classmethod
    def start(cls, learned: Learned | None = None) -> "Warner":
        return cls(learned or Learned(), Flight(Switch()))

    def advance(self, present: Present, policy: Policy) -> Warnings:
        step_ppm = np.empty(len(present.co2))
        for t, ppm in enumerate(present.reading.tolist()):
            if ppm > 0:
                step = abs(ppm - (self.flight.last_ppm or ppm))
                self.learned.step_ppm += (step - self.learned.step_ppm) / 20
                self.flight.last_ppm = ppm
            step_ppm[t] = self.learned.step_ppm + 1
        spread = step_ppm[:, None] * np.sqrt(AHEAD_MIN)
        co2 = np.repeat(present.co2[:, None], len(AHEAD_MIN), axis=1)
        low = np.minimum(co2, np.maximum(co2 - np.hypot(spread, co2 - present.low[:, None]), 250))
        high = co2 + np.hypot(spread, present.high[:, None] - co2)
        risk = 0.5 + 0.5 * np.tanh((present.co2 - policy.threshold_ppm) / (high[:, 1] - present.co2))
        ventilate = self.flight.switch.advance(present.start, present.co2, risk, policy)
        return Warnings(co2, low, high, risk, ventilate)
