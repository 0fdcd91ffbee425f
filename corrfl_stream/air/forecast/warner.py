"""One room's warnings: its CO₂ 15, 30 and 60 minutes ahead with bands, the risk, and whether to ventilate.

A forecast of the median is late for a rise that is merely likely. So the spread is forecast too, and the risk
comes from both. docs/ventilation.md has the method.
"""

from dataclasses import dataclass, field

import numpy as np

from corrfl_stream.air.control.policy import Bools, Policy, Switch
from corrfl_stream.air.forecast import course, inputs, kernel, regression, risk, timetable
from corrfl_stream.learning.arrays import Floats, Ints, Weights

AHEAD_MIN = kernel.AHEAD_MIN
FIRST_FLOOR_PPM = 450.0
FIRST_EDGES = (1.5, 1.9)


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
    crowded_ppm: Floats | None = None
    """What `ventilate` must allow for, where that is more than `co2`. NaN where the risk cannot be told."""


@dataclass(frozen=True)
class Warnings:
    co2: Floats
    low: Floats
    high: Floats
    """(m, 3), a column for each of AHEAD_MIN. These and the risk are NaN where nothing is known."""
    risk: Floats
    ventilate: Bools


@dataclass
class LearnedWarner:
    """It holds no time but that of the week, so it can go from a backtest to a live room."""

    change: Floats
    spread: Floats
    odds: Floats
    """Three regressions: of the change in ppm, of the logarithm of its spread, and of the risk's log odds."""
    edges: Floats
    """(3, 2) for each of AHEAD_MIN, how many spreads the band reaches under and over the forecast."""
    timetable: Weights
    floor: Floats
    """(1,) the CO₂ of the empty room, in ppm."""

    @classmethod
    def start(cls) -> "LearnedWarner":
        return cls(
            regression.start(inputs.first_change_weights(), kernel.CHANGE_VARIANCE),
            regression.start(inputs.first_spread_weights(), kernel.SPREAD_VARIANCE),
            risk.start(),
            np.tile(FIRST_EDGES, (len(AHEAD_MIN), 1)),
            timetable.start(),
            np.array([FIRST_FLOOR_PPM]),
        )


@dataclass
class WarnerInFlight:
    readings: Floats = field(default_factory=course.start)
    estimates: Floats = field(default_factory=course.start)
    """The course of each."""
    samples: Floats = field(default_factory=lambda: np.zeros((kernel.SAMPLES, kernel.SAMPLE_SIZE)))
    made_at: Ints = field(default_factory=lambda: np.full(kernel.SAMPLES, kernel.NEVER))
    """A ring by five minutes, of the forecasts whose hour has not yet passed."""
    switch: Switch = field(default_factory=Switch)


@dataclass
class Warner:
    learned: LearnedWarner
    flight: WarnerInFlight

    @classmethod
    def start(cls, learned: LearnedWarner | None = None) -> "Warner":
        return cls(learned or LearnedWarner.start(), WarnerInFlight())

    def advance(self, present: Present, policy: Policy) -> Warnings:
        """Minutes that are skipped between two calls count as unknown."""
        learned, flight, count = self.learned, self.flight, len(present.co2)
        ahead, risks = np.full((3, count, len(AHEAD_MIN)), np.nan), np.full(count, np.nan)
        kernel.run(
            (learned.change, learned.spread, learned.odds, learned.edges, learned.timetable, learned.floor),
            (flight.readings, flight.estimates, flight.samples, flight.made_at),
            int(present.start),
            np.array(present.week_min, np.int64),
            np.array((present.reading, present.co2, present.low, present.high), np.float64),
            np.array(present.measured, np.bool_),
            float(policy.threshold_ppm),
            ahead,
            risks,
        )
        feared_ppm = present.co2 if present.crowded_ppm is None else present.crowded_ppm
        risks[np.isnan(feared_ppm)] = np.nan
        ventilate = flight.switch.advance(int(present.start), feared_ppm, risks, policy)
        return Warnings(ahead[0], ahead[1], ahead[2], risks, ventilate)
