"""One room's forecast: its CO₂ 15, 30 and 60 minutes ahead with bands, and the risk.

A forecast of the median is late for a rise that is merely likely. So the spread is forecast too, and the risk
comes from both. docs/ventilation.md has the method.
"""

from dataclasses import dataclass, field

import numpy as np

from corrfl_stream.air.forecast import course, inputs, kernel, regression, risk, timetable
from corrfl_stream.arrays import Floats, Ints, Weights

AHEAD_MIN = kernel.AHEAD_MIN
FIRST_FLOOR_PPM = 450.0
FIRST_EDGES = (1.5, 1.9)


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


@dataclass
class Warner:
    learned: LearnedWarner
    flight: WarnerInFlight

    @classmethod
    def start(cls, learned: LearnedWarner | None = None) -> "Warner":
        return cls(learned or LearnedWarner.start(), WarnerInFlight())

    @property
    def arrays(self) -> kernel.Arrays:
        learned, flight = self.learned, self.flight
        return (
            (learned.change, learned.spread, learned.odds, learned.edges, learned.timetable, learned.floor),
            (flight.readings, flight.estimates, flight.samples, flight.made_at),
        )
