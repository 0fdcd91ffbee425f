"""One room's part in sharing: it learns weights for the others, and borrows theirs where it knows too little.

Nothing that a room learns rests on what it has borrowed. So no room passes on another's weights, and one with
YOUNG_MIN minutes of its own has exactly the outlook that it would have alone.
"""

from dataclasses import dataclass, field

import numpy as np

from corrfl_stream.air.estimate.regression import TRACES
from corrfl_stream.air.sharing import fits, kernel, signs
from corrfl_stream.air.sharing.signs import SIGN_COUNT, SIGNS
from corrfl_stream.arrays import Floats


@dataclass
class LearnedBorrower:
    sums: Floats = field(default_factory=lambda: np.zeros((fits.FITS, fits.SUMS)))
    spans: Floats = field(default_factory=signs.no_spans)
    seen_min: Floats = field(default_factory=lambda: np.zeros(1))
    """The minutes of presence in about the last week."""
    shared: Floats = field(default_factory=fits.no_weights)
    teachers: int = 0


@dataclass
class BorrowerInFlight:
    traces: Floats = field(default_factory=lambda: np.zeros((SIGN_COUNT, 2, TRACES)))
    heard_at: Floats = field(default_factory=lambda: np.full(SIGN_COUNT, -np.inf))
    reading: Floats = field(default_factory=lambda: np.array([-np.inf, 0]))
    """The newest reading's minute and CO₂."""
    traces_then: Floats = field(default_factory=lambda: np.zeros((SIGN_COUNT, TRACES)))


@dataclass
class Borrower:
    learned: LearnedBorrower = field(default_factory=LearnedBorrower)
    flight: BorrowerInFlight = field(default_factory=BorrowerInFlight)

    @property
    def arrays(self) -> kernel.Arrays:
        known, flight = self.learned, self.flight
        learned = (known.sums, known.spans, known.seen_min, known.shared, known.teachers)
        return (*learned, flight.traces, flight.heard_at, flight.reading, flight.traces_then)

    def own_weights(self, floor_ppm: float) -> Floats:
        return fits.solve_table(self.learned.sums, floor_ppm)

    def take(self, shared: Floats, teachers: int) -> None:
        self.learned.shared, self.learned.teachers = shared, max(teachers, 1)

    def cues_at(self, minute: int) -> tuple[str, ...]:
        """The signs that a borrowed estimate for the minute just closed rests on."""
        there = sum(1 << sign for sign, at in enumerate(self.flight.heard_at.tolist()) if at == minute)
        fit = kernel.best_fit(self.learned.shared, there)
        return tuple(SIGNS[sign] for sign in fits.SETS[fit]) if fit >= 0 else ()
