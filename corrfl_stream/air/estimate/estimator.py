"""One room's present CO₂, minute by minute: its reading while there is one, and else an estimate.

The estimate is a mix of four *guesses*: the last reading, the usual level for the hour, and two regressions
on the cues. `drills.py` finds out how far each can be trusted. While the sensor works, the estimator only
adds to running sums. Models are solved from those once a day for the drills, and when the sensor is lost.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from corrfl_schemas.limits import MAX_INTERVAL_MIN
from corrfl_schemas.sensing import DAY_MIN, MOST_PPM, SILENT_INTERVALS
from corrfl_stream.air.estimate import drills, regression, usual_level
from corrfl_stream.air.estimate.drills import CASES, WITH_CUES, WITHOUT_CUES, Guesses
from corrfl_stream.air.estimate.regression import INPUTS, TRACES
from corrfl_stream.air.estimate.usual_level import HOURS
from corrfl_stream.air.minute import CUE_COUNT, CUES, ESTIMATED, MEASURED, NOTHING, USUAL, Minute
from corrfl_stream.arrays import Floats
from corrfl_stream.compiled import compiled, inlined

LEARN_EVERY_MIN = 5
HALF_LIFE_MIN = 14 * DAY_MIN
"""The half-life of samples and drills. Only minutes with readings count, so that a gap erases nothing."""
WEEK_HALF_LIFE_MIN = 28 * DAY_MIN
"""That of the usual level is longer, as each hour of the week comes round only once in seven days."""
RECENT_MIN = 360
"""The drills use the cues that were there within this time."""
LEAST_DRILLS = 72
FIRST_STEP_PPM, FIRST_LONG_GAP_MIN = 10.0, 5
MOST_OVERDUE_MIN = 20
"""A reading stands until its sensor counts as silent, but no longer than this after the next was due."""
LEAST_PPM = 100.0
CROWD_PPM = 1000.0
"""What a crowd may add in a room that has never been seen in use."""
SCRATCH = INPUTS

# Entries of `totals`: the minutes learned from, and how far CO₂ typically moves in one.
LEARNED_MIN, STEP_PPM = range(2)
# Entries of `status`.
REVIEW_AT = 0  # The LEARNED_MIN at which the drills get new models.
FITTED_CUES = 1  # A bit for each cue that the model IN_LOSS was fitted for, or -1 if it is out of date.
KNOWN_CUES = 2  # A bit for each cue that has been learned from.
CUE_SHARE = 3  # From 0 to 1, where the present loss lies between the drills without cues and with them.
LONG_GAP_MIN = 4  # The second longest of `gaps`. A reading is not overdue before this.
SMOOTH_PPM, FLOOR_PPM, READ_AT, READ_PPM = range(5, 9)
# Rows of `heard_at`: when any node last gave the cue, and when one did that measures no CO₂.
ANY_NODE, INDEPENDENT = range(2)
# Rows of `anchors`, and their columns after the regression's inputs.
NEWEST, CHANGED = range(2)
AT, LATE_MIN, PPM, WEEK_MIN = range(INPUTS, INPUTS + 4)
IN_LOSS = CASES
"""The place in `models` of the one for a real loss, after those for the drills."""
# Rows of `rises`.
RISES_IN_DRILLS, RISES_IN_LOSS = range(2)


@dataclass
class LearnedEstimator:
    """What the estimator has learned. It names no minute or device, so it can start a room at any time."""

    totals: Floats = field(default_factory=lambda: np.array([0, FIRST_STEP_PPM]))
    sums: Floats = field(default_factory=lambda: np.zeros((2, regression.SUMS)))
    ranges: Floats = field(default_factory=lambda: np.zeros((2, INPUTS)))
    """These two are described in `regression.py`."""
    hours: Floats = field(default_factory=lambda: np.zeros((2, HOURS)))
    lows: Floats = field(default_factory=lambda: np.full(usual_level.FLOOR_BLOCKS, np.inf))
    """These two are described in `usual_level.py`."""
    errors: Floats = field(default_factory=lambda: np.zeros((CASES, drills.LAGS, 2, drills.COUNT + 1)))
    misses: Floats = field(default_factory=lambda: np.zeros((CASES, drills.LAGS, 2, drills.BINS)))
    misses_ppm: Floats = field(default_factory=lambda: np.zeros((CASES, drills.BINS)))
    """These three are described in `drills.py`."""

    def without_week(self) -> "LearnedEstimator":
        """A copy without all that depends on the time of the week, for use in an unknown time zone."""
        sums = regression.without_times(self.sums)
        return replace(LearnedEstimator(), totals=self.totals, sums=sums, ranges=self.ranges, lows=self.lows)


@dataclass
class EstimatorInFlight:
    """The state that is tied to the present time, or can be worked out again from what is learned."""

    status: Floats
    gaps: Floats = field(default_factory=lambda: np.zeros(6))
    """The minutes between the last readings, the newest first. Zero is no gap."""
    traces: Floats = field(default_factory=lambda: np.zeros((CUE_COUNT, 2, TRACES)))
    heard_at: Floats = field(default_factory=lambda: np.full((2, CUE_COUNT), -np.inf))
    anchors: Floats = field(default_factory=lambda: np.zeros((2, WEEK_MIN + 1)))
    """What an estimate starts from: the newest reading, and the newest that differed from the one before."""
    past: Floats = field(default_factory=drills.no_past)
    models: Floats = field(default_factory=lambda: np.zeros((CASES + 1, regression.MODEL_ROWS, INPUTS)))
    rises: Floats = field(default_factory=lambda: np.zeros((2, HOURS)))
    """The usual rise above the floor in each hour of the week."""
    reviewed_min: float = 0
    unexplained: tuple[float, float] = (0, 0)
    """The variance that each case's model leaves."""
    apart: bool = False
    """Whether the cues in the drills would outlive the CO₂ sensor's device."""


@dataclass
class Estimator:
    learned: LearnedEstimator
    flight: EstimatorInFlight

    @classmethod
    def start(cls, learned: LearnedEstimator | None = None) -> "Estimator":
        learned = learned or LearnedEstimator()
        learned_min = float(learned.totals[LEARNED_MIN])
        flight = EstimatorInFlight(np.zeros(READ_PPM + 1), reviewed_min=learned_min)
        flight.status[[FITTED_CUES, LONG_GAP_MIN]] = -1, FIRST_LONG_GAP_MIN
        flight.status[FLOOR_PPM] = usual_level.floor_ppm(learned.lows, learned_min)
        flight.status[READ_AT] = flight.anchors[:, AT] = -np.inf
        return cls(learned, flight)

    @property
    def learned_min(self) -> float:
        return float(self.learned.totals[LEARNED_MIN])

    @property
    def floor_ppm(self) -> float:
        return float(self.flight.status[FLOOR_PPM])

    def fit(self, now: Minute) -> None:
        """Fit the models that `needs_fit` asks for before this minute."""
        if np.isnan(now["reading"]):
            self._fit_for_loss(int(_cue_bits(now["cue_nodes"])))
        else:
            self._review(now)

    def _review(self, now: Minute) -> None:
        """Fade the sums, and fit the models for the drills: daily, or more often in a young room."""
        learned, flight, learned_min = self.learned, self.flight, self.learned_min
        passed_min, flight.reviewed_min = learned_min - flight.reviewed_min, learned_min
        for sums in (learned.sums, learned.errors, learned.misses, learned.misses_ppm):
            sums *= 0.5 ** (passed_min / HALF_LIFE_MIN)
        # A young room's models soon outgrow their early misses.
        learned.misses *= 1 - passed_min / max(learned_min, 1)
        learned.hours *= 0.5 ** (passed_min / WEEK_HALF_LIFE_MIN)

        lately = now["minute"] - flight.heard_at < RECENT_MIN
        independent = lately[INDEPENDENT] | (now["cue_independent"] > 0)
        flight.apart = bool(independent.any())
        cues = int(_cue_bits(independent if flight.apart else lately[ANY_NODE] | (now["cue_nodes"] > 0)))
        flight.models[WITH_CUES], flight.models[WITHOUT_CUES], flight.unexplained = self._fit_both(cues)
        flight.rises[RISES_IN_DRILLS] = usual_level.usual_rises(learned.hours)
        flight.status[REVIEW_AT] = learned_min + min(DAY_MIN, max(60, learned_min / 3))

    def _fit_for_loss(self, cues: int) -> None:
        """Fit the model for a real loss. With only some of the drills' cues, it lies between their cases."""
        flight = self.flight
        flight.models[IN_LOSS], _, unexplained = self._fit_both(cues)
        flight.rises[RISES_IN_LOSS] = usual_level.usual_rises(self.learned.hours)
        gain = unexplained[WITHOUT_CUES] - unexplained[WITH_CUES]
        drills_gain = flight.unexplained[WITHOUT_CUES] - flight.unexplained[WITH_CUES]
        flight.status[CUE_SHARE] = min(max(gain / drills_gain, 0), 1) if drills_gain > 0 else gain > 0
        flight.status[FITTED_CUES], flight.status[KNOWN_CUES] = cues, regression.known_cues(self.learned.sums)

    def _fit_both(self, cues: int) -> tuple[Floats, Floats, tuple[float, float]]:
        """The model with these cues, the model without any, and the variance that each leaves."""
        sums, ranges = self.learned.sums, self.learned.ranges
        cues &= regression.known_cues(sums)
        without, left_without = regression.fit(sums, ranges, 0)
        model, left = regression.fit(sums, ranges, cues) if cues else (without, left_without)
        return model, without, (left, left_without)

    def known_to_ppm(self, with_fan: bool) -> float | None:
        """How near the estimate stays, four times in five, over a day without the CO₂ sensor's device.

        It is None until a whole day's loss has been drilled from most hours of the day.
        """
        case = WITH_CUES if self.flight.apart else WITHOUT_CUES
        if self.learned.misses[case, -1].sum() < LEAST_DRILLS:
            return None
        counts = self.learned.misses_ppm[case].tolist()
        coverage = drills.COVERAGE_WITH_FAN if with_fan else drills.COVERAGE
        return drills.quantile(counts, drills.LEAST_MISS_PPM, coverage * sum(counts))

    def cues_at(self, minute: int) -> tuple[str, ...]:
        """The cues that an estimate for the minute just closed rests on."""
        known, heard_at = regression.known_cues(self.learned.sums), self.flight.heard_at[ANY_NODE].tolist()
        return tuple(name for cue, name in enumerate(CUES) if heard_at[cue] == minute and known >> cue & 1)


@inlined
def needs_fit(estimator: Estimator, now: Minute) -> bool:
    """Whether `Estimator.fit` must be called before this minute's step."""
    learned_min, status = estimator.learned.totals[LEARNED_MIN], estimator.flight.status
    if now["reading"] > 0:
        return bool(learned_min >= status[REVIEW_AT])
    is_lost = learned_min > 0 and not _is_measured(estimator.flight, now)
    return bool(is_lost and status[FITTED_CUES] != _cue_bits(now["cue_nodes"]))


@inlined
def step(estimator: Estimator, now: Minute, gap_ppm: float, scratch: Floats) -> None:
    """Learn from the minute, and fill in its CO₂ and band.

    Readings are learned from with `gap_ppm` added, so what is estimated is the shadow: see `fan.py`.
    """
    totals, flight = estimator.learned.totals, estimator.flight
    status, anchors, heard_at = flight.status, flight.anchors, flight.heard_at
    minute, nodes = now["minute"], now["cue_nodes"]
    cues, measured = _cue_bits(nodes), _is_measured(flight, now)
    for cue in range(CUE_COUNT):
        if nodes[cue]:
            mean = now["cue_total"][cue] / nodes[cue]
            regression.follow(flight.traces, cue, mean, minute - heard_at[ANY_NODE, cue])
            heard_at[ANY_NODE, cue] = minute
            if now["cue_independent"][cue]:
                heard_at[INDEPENDENT, cue] = minute
    if now["reading"] > 0:
        _take_reading(estimator, now, cues, gap_ppm)
    elif now["set_aside"]:
        # A stuck sensor's last reading is the last that was not a repeat.
        for i in range(anchors.shape[1]):
            anchors[NEWEST, i] = anchors[CHANGED, i]

    age_min = minute - anchors[NEWEST, AT] + anchors[NEWEST, LATE_MIN]
    now["age_min"] = age_min if age_min < math.inf else math.nan
    now["floor"], now["learned_min"] = status[FLOOR_PPM], totals[LEARNED_MIN]
    if measured:
        ppm, reach_ppm = status[READ_PPM], 1.6 * totals[STEP_PPM] * math.sqrt(age_min)
        now["basis"], now["co2"] = MEASURED, ppm
        now["low"], now["high"] = max(ppm - reach_ppm, min(ppm, LEAST_PPM)), ppm + reach_ppm
    elif totals[LEARNED_MIN]:
        now["basis"] = ESTIMATED if cues & int(status[KNOWN_CUES]) else USUAL
        _estimate(estimator, now, cues, scratch[:INPUTS])
    else:
        now["basis"], now["co2"], now["low"], now["high"] = NOTHING, math.nan, math.nan, math.nan


@compiled
def _cue_bits(nodes: Floats) -> int:
    """A bit for each cue whose entry is not zero."""
    cues = 0
    for cue in range(CUE_COUNT):
        if nodes[cue]:
            cues |= 1 << cue
    return cues


@inlined
def _is_measured(flight: EstimatorInFlight, now: Minute) -> bool:
    """Whether the minute has a reading, or the last one still stands."""
    gap_min, age_min = flight.status[LONG_GAP_MIN], now["minute"] - flight.anchors[NEWEST, AT]
    stands = age_min <= min(SILENT_INTERVALS * gap_min, gap_min + MOST_OVERDUE_MIN)
    return bool(now["reading"] > 0 or (stands and not now["set_aside"]))


@compiled
def _follow_long_gap(gaps: Floats, gap_min: float) -> float:
    """Add a gap, and return the second longest.

    This is not the sensor's interval. One that reports on change has bursts, and is then quiet for long.
    """
    longest, second = gap_min, 0.0
    for i in range(len(gaps) - 1, 0, -1):
        gaps[i] = gaps[i - 1]
        longest, second = max(longest, gaps[i]), max(second, min(longest, gaps[i]))
    gaps[0] = gap_min
    return second or longest


@inlined
def _take_reading(estimator: Estimator, now: Minute, cues: int, gap_ppm: float) -> None:
    totals, flight = estimator.learned.totals, estimator.flight
    status, anchors, minute, ppm = flight.status, flight.anchors, now["minute"], now["reading"]
    since_min, step_ppm = minute - status[READ_AT], abs(ppm - status[READ_PPM])
    status[READ_AT], status[READ_PPM] = minute, ppm
    if since_min <= MAX_INTERVAL_MIN:
        status[LONG_GAP_MIN] = _follow_long_gap(flight.gaps, since_min)
        totals[STEP_PPM] += (step_ppm / math.sqrt(since_min) - totals[STEP_PPM]) / 30
    for row in range(CHANGED + 1 if step_ppm else NEWEST + 1):
        regression.write_inputs(flight.traces, cues, now["week_min"], anchors[row])
        anchors[row, AT], anchors[row, LATE_MIN] = minute, now["late_min"]
        anchors[row, PPM], anchors[row, WEEK_MIN] = ppm + gap_ppm, now["week_min"]
    if since_min > minute % LEARN_EVERY_MIN:
        _learn(estimator, minute, since_min)


@compiled
def _learn(estimator: Estimator, minute: int, since_min: float) -> None:
    """Learn from the newest reading, which is the first of its five minutes."""
    learned, flight = estimator.learned, estimator.flight
    status, totals, inputs = flight.status, learned.totals, flight.anchors[NEWEST]
    ppm, week_min = inputs[PPM], int(inputs[WEEK_MIN])
    weight_min = max(LEARN_EVERY_MIN, min(since_min, status[LONG_GAP_MIN]))

    share = min(weight_min / 20, 1) if since_min < 120 else 1
    status[SMOOTH_PPM] += share * (status[READ_PPM] - status[SMOOTH_PPM])
    usual_level.note_low(learned.lows, totals[LEARNED_MIN], weight_min, status[SMOOTH_PPM])
    totals[LEARNED_MIN] += weight_min
    status[FLOOR_PPM] = floor_ppm = usual_level.floor_ppm(learned.lows, totals[LEARNED_MIN])

    if since_min > minute % drills.EVERY_MIN:
        scores = drills.Scores(learned.errors, learned.misses, learned.misses_ppm)
        rises = flight.rises[RISES_IN_DRILLS]
        for case in range(CASES):
            levels, lift_ppm = _levels(flight.models[case], rises, inputs, week_min, floor_ppm)
            drills.drill(flight.past, scores, case, minute, ppm, levels, lift_ppm, floor_ppm)
    _, expected_ppm, _ = regression.predict(flight.models[WITH_CUES], inputs, floor_ppm)
    miss_ppm = abs(ppm - expected_ppm) if totals[LEARNED_MIN] > DAY_MIN else 0.0
    regression.learn(learned.sums, learned.ranges, inputs, ppm, floor_ppm, weight_min, miss_ppm)
    usual_level.learn(learned.hours, week_min, ppm - floor_ppm, weight_min)
    status[FITTED_CUES] = -1


@compiled
def _levels(
    model: Floats, rises: Floats, inputs: Floats, week_min: int, floor_ppm: float
) -> tuple[Guesses, float]:
    """What each guess would say without a last reading to start from, and what the cues add."""
    linear_ppm, root_ppm, lift_ppm = regression.predict(model, inputs, floor_ppm)
    return (floor_ppm, floor_ppm + usual_level.usual_rise(rises, week_min), linear_ppm, root_ppm), lift_ppm


@inlined
def _estimate(estimator: Estimator, now: Minute, cues: int, inputs: Floats) -> None:
    """Fill in CO₂ and its band for a minute without the sensor."""
    learned, flight, status = estimator.learned, estimator.flight, estimator.flight.status
    anchor, model, rises = flight.anchors[NEWEST], flight.models[IN_LOSS], flight.rises[RISES_IN_LOSS]
    floor_ppm, lag_min = status[FLOOR_PPM], min(max(now["minute"] - anchor[AT], 1), 30.0 * DAY_MIN)
    regression.write_inputs(flight.traces, cues, now["week_min"], inputs)
    levels, lift_ppm = _levels(model, rises, inputs, now["week_min"], floor_ppm)
    levels_then, _ = _levels(model, rises, anchor, int(anchor[WEEK_MIN]), floor_ppm)
    guesses = drills.guesses_from(levels, levels_then, anchor[PPM], lag_min, floor_ppm)

    loss = drills.place_loss(status[CUE_SHARE], lag_min)
    ppm = min(max(drills.mix(learned.errors, loss, lift_ppm, guesses), LEAST_PPM), MOST_PPM)
    ratio = drills.band_ratio(learned.misses, loss, ppm - floor_ppm)
    level_ppm, known = drills.band_level(ppm, floor_ppm), cues & int(status[KNOWN_CUES])
    # No drill tells how far off it is in a room that has never been this full.
    unseen_ppm = CROWD_PPM * regression.unfamiliar_share(learned.ranges, inputs, known)
    now["co2"], now["lift"] = ppm, lift_ppm
    now["low"] = max(ppm - level_ppm * (1 - 1 / ratio), LEAST_PPM)
    now["high"] = min(ppm + math.sqrt((level_ppm * (ratio - 1)) ** 2 + unseen_ppm**2), MOST_PPM)
