"""One room's present CO₂, minute by minute: its reading while there is one, and else an estimate."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from corrfl_stream.air.estimate import kernel, regression, rehearsal, week
from corrfl_stream.air.estimate.cues import CUES
from corrfl_stream.air.estimate.kernel import FITTED_CUES, IN_USE, LEARNED_MIN, REVIEW_AT
from corrfl_stream.air.estimate.regression import INPUTS, TRACES
from corrfl_stream.air.estimate.rehearsal import BINS, CASES, GUESSES, LAGS, WITH_SENSORS, WITHOUT
from corrfl_stream.air.estimate.week import HOURS
from corrfl_stream.air.minute import Minute
from corrfl_stream.arrays import Floats
from corrfl_stream.local_week import DAY_MIN

HALF_LIFE_MIN = 14 * DAY_MIN
"""Of samples and rehearsals. It counts only minutes with readings, so that a gap erases nothing."""
WEEK_HALF_LIFE_MIN = 28 * DAY_MIN
"""Each hour of the week comes round only once in seven days."""
RECENT_MIN = 360
"""A cue that was there this lately is rehearsed with."""
LEAST_REHEARSALS = 72
FIRST_STEP_PPM = 10.0


@dataclass
class LearnedEstimator:
    """It names no minute and no device, so it can start a room at any other time."""

    totals: Floats = field(default_factory=lambda: np.array([0, FIRST_STEP_PPM]))
    """The minutes learned from, and how far CO₂ moves in one."""
    sums: Floats = field(default_factory=lambda: np.zeros((2, regression.SUMS)))
    ranges: Floats = field(default_factory=lambda: np.zeros((2, INPUTS)))
    hours: Floats = field(default_factory=lambda: np.zeros((2, HOURS)))
    lows: Floats = field(default_factory=lambda: np.full(week.FLOOR_BLOCKS, np.inf))
    errors: Floats = field(default_factory=lambda: np.zeros((CASES, LAGS, 2, GUESSES + 1)))
    misses: Floats = field(default_factory=lambda: np.zeros((CASES, LAGS, 2, BINS)))
    misses_ppm: Floats = field(default_factory=lambda: np.zeros((CASES, BINS)))

    def without_week(self) -> "LearnedEstimator":
        """For clocks that cannot be matched with those it learned by. The rehearsals rested on the week."""
        sums = regression.without_times(self.sums)
        return replace(LearnedEstimator(), totals=self.totals, sums=sums, ranges=self.ranges, lows=self.lows)


@dataclass
class EstimatorInFlight:
    status: Floats
    gaps: Floats = field(default_factory=lambda: np.zeros(6))
    """The minutes between the last readings."""
    traces: Floats = field(default_factory=lambda: np.zeros((len(CUES), 2, TRACES)))
    heard_at: Floats = field(default_factory=lambda: np.full((2, len(CUES)), -np.inf))
    """When each cue was last there: at all, and on a node that does not measure CO₂."""
    anchors: Floats = field(default_factory=lambda: np.zeros((2, INPUTS + 4)))
    """The newest reading with its inputs, and the newest that differed from the one before."""
    past: Floats = field(default_factory=rehearsal.no_past)
    models: Floats = field(default_factory=lambda: np.zeros((CASES + 1, 5, INPUTS)))
    rises: Floats = field(default_factory=lambda: np.zeros((2, HOURS)))
    """The usual week as it is rehearsed, and as it is in use."""
    reviewed_min: float = 0
    unexplained: tuple[float, float] = (0, 0)
    """The variance that each case's model leaves."""
    apart: bool = False
    """Whether the rehearsed cues would outlive the CO₂ sensor's device."""


@dataclass
class Estimator:
    learned: LearnedEstimator
    flight: EstimatorInFlight

    @classmethod
    def start(cls, learned: LearnedEstimator | None = None) -> "Estimator":
        learned = learned or LearnedEstimator()
        learned_min = float(learned.totals[LEARNED_MIN])
        flight = EstimatorInFlight(np.zeros(kernel.READ_PPM + 1), reviewed_min=learned_min)
        flight.status[[FITTED_CUES, kernel.INTERVAL_MIN]] = -1, kernel.FIRST_INTERVAL_MIN
        flight.status[kernel.FLOOR_PPM] = week.floor_ppm(learned.lows, learned_min)
        flight.status[kernel.READ_AT] = flight.anchors[:, kernel.AT] = -np.inf
        return cls(learned, flight)

    @property
    def arrays(self) -> tuple[tuple[Floats, ...], tuple[Floats, ...]]:
        """What is learned and what is in flight, as the kernel takes them."""
        known, flight = self.learned, self.flight
        course = (flight.status, flight.gaps, flight.traces, flight.heard_at, flight.anchors)
        return (
            (known.totals, known.sums, known.ranges, known.hours, known.lows, *self._scores),
            (*course, flight.past, flight.models, flight.rises),
        )

    def fit(self, now: Minute, signals: Floats, apart: Floats) -> None:
        """Fit the models that the kernel has stopped for. `signals` and `apart` are the minute's `Cues`."""
        if np.isnan(now["reading"]):
            self._fit_for_loss(_bits(signals > 0))
        else:
            self._review(int(now["minute"]), signals > 0, apart > 0)

    @property
    def _scores(self) -> tuple[Floats, Floats, Floats]:
        return self.learned.errors, self.learned.misses, self.learned.misses_ppm

    def _review(self, minute: int, there: NDArray[np.bool_], there_apart: NDArray[np.bool_]) -> None:
        """Forget a little, and fit the models to rehearse with: daily, or more often in a young room."""
        known, flight = self.learned, self.flight
        learned_min = float(known.totals[LEARNED_MIN])
        passed_min, flight.reviewed_min = learned_min - flight.reviewed_min, learned_min
        for sums in (known.sums, *self._scores):
            sums *= 0.5 ** (passed_min / HALF_LIFE_MIN)
        # A young room's models soon outgrow their early misses.
        known.misses *= 1 - passed_min / max(learned_min, 1)
        known.hours *= 0.5 ** (passed_min / WEEK_HALF_LIFE_MIN)

        lately, apart = (minute - flight.heard_at < RECENT_MIN) | [there, there_apart]
        flight.apart = bool(apart.any())
        cues = _bits(apart if flight.apart else lately)
        flight.models[WITH_SENSORS], with_sensors = regression.fit(known.sums, known.ranges, cues)
        flight.models[WITHOUT], without = regression.fit(known.sums, known.ranges, 0)
        flight.unexplained = (with_sensors, without)
        flight.rises[0] = week.usual_rises(known.hours)
        flight.status[REVIEW_AT] = learned_min + min(DAY_MIN, max(60, learned_min / 3))

    def _fit_for_loss(self, cues: int) -> None:
        """With some of the rehearsed cues, the mix and the band lie between those of the two cases."""
        known, flight = self.learned, self.flight
        flight.models[IN_USE], unexplained = regression.fit(known.sums, known.ranges, cues)
        flight.rises[1] = week.usual_rises(known.hours)
        without = regression.fit(known.sums, known.ranges, 0)[1]
        gain, rehearsed_gain = without - unexplained, flight.unexplained[1] - flight.unexplained[0]
        share = min(max(gain / rehearsed_gain, 0), 1) if rehearsed_gain > 0 else gain > 0
        flight.status[[FITTED_CUES, kernel.SENSOR_SHARE]] = cues, share
        flight.status[kernel.KNOWN_CUES] = regression.known_cues(known.sums)

    @property
    def learned_min(self) -> float:
        return float(self.learned.totals[LEARNED_MIN])

    @property
    def floor_ppm(self) -> float:
        return float(self.flight.status[kernel.FLOOR_PPM])

    def known_to_ppm(self, with_fan: bool) -> float | None:
        """How near the estimate stays, four times in five, over a day without the CO₂ sensor's device.

        None until a whole day's loss has been rehearsed from most hours of the day.
        """
        case = WITH_SENSORS if self.flight.apart else WITHOUT
        if self.learned.misses[case, -1].sum() < LEAST_REHEARSALS:
            return None
        coverage = rehearsal.COVERAGE_WITH_FAN if with_fan else rehearsal.COVERAGE
        return rehearsal.covering(self.learned.misses_ppm[case], rehearsal.LEAST_MISS_PPM, coverage)

    def cues_at(self, minute: int) -> tuple[str, ...]:
        """The cues that an estimate for the minute just closed rests on."""
        known = regression.known_cues(self.learned.sums)
        heard_at = self.flight.heard_at[0].tolist()
        return tuple(name for cue, name in enumerate(CUES) if heard_at[cue] == minute and known >> cue & 1)


def _bits(flags: NDArray[np.bool_]) -> int:
    return sum(1 << place for place in np.flatnonzero(flags).tolist())
