"""Drills: every quarter of an hour, what the estimate would be had the sensor died some time ago.

The four guesses are scored against the real reading, with models that were fitted up to a day earlier. Their
errors set the mix, and the mix's errors set the band. Both are kept for two *cases*, with the cues and
without any, and for several *lags*, which are times since the loss.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from corrfl_schemas.sensing import DAY_MIN
from corrfl_stream.air.estimate.regression import importance
from corrfl_stream.arrays import Floats
from corrfl_stream.compiled import compiled

Guesses = tuple[float, float, float, float]
HOLD, USUAL, LINEAR, ROOT = range(GUESSES := 4)
USUAL_FADE_MIN, FITTED_FADE_MIN = 90.0, 360.0
"""A guess starts from the last reading, and its offset from that fades with such a time constant."""
WITH_CUES, WITHOUT_CUES = range(CASES := 2)
QUIET, BUSY = range(2)
COUNT = GUESSES
"""The column of `Scores.errors` that counts the drills, after each guess's sum."""
MADE_AT, READING = GUESSES, GUESSES + 1
"""The columns of `past` after each guess's level."""

EVERY_MIN = 15
SLOTS = DAY_MIN // EVERY_MIN
LAGS_MIN = np.array([15, 45, 120, 300, 720, 1380])
LAGS = len(LAGS_MIN)
_SPANS = np.diff(np.array([0, 30, 80, 210, 510, 1050, DAY_MIN])) / DAY_MIN
"""The share of a day's outage that each lag stands for."""

BUSY_PPM = 50.0
"""A room is busy once its cues add this much. Other guesses win then than in an empty room."""
FIRST_MIX = np.array([[[0.05, 0.15, 0.7, 0.1], [0.02, 0.03, 0.9, 0.05]], [[0.1, 0.7, 0.1, 0.1]] * 2])
"""(CASES, QUIET and BUSY, GUESSES) each guess's share before any drill."""
SLIGHT_PPM = 40.0
"""Errors are averaged as log(error + this), or a day on which all guesses fail would drown the rest."""
SHARPNESS = 16.0
"""A guess's share falls with this power of that average."""
EVIDENCE = 400.0
"""After this many drills, half of that sharpness applies. It takes many, as one day's are much alike."""

BAND_PPM = 60.0
"""The band is a ratio of the rise plus this, so it is narrow in an empty room and wide in a full one."""
BINS, BINS_AN_OCTAVE = 24, 3
LEAST_MISS, LEAST_MISS_PPM = 0.01, 4.0
"""Misses are counted in histograms with logarithmic bins, which begin here."""
FIRST_MISSES = np.array([0.3, 0.55, 0.8, 1.0, 1.1, 1.2])
"""By lag, the log of the band's ratio before any drill."""
FIRST_WEIGHT = 24.0
COVERAGE = 0.8
COVERAGE_WITH_FAN = 0.9
"""With a fan, the drills are against the modelled shadow and include weekends. This share of them must be
covered for four real minutes in five of a working day."""


class Scores(NamedTuple):
    errors: Floats
    """(CASES, LAGS, QUIET and BUSY, GUESSES and COUNT) the weighted sums of the guesses' log errors."""
    misses: Floats
    """(CASES, LAGS, estimates near the floor and above it, BINS) the mix's misses, as logs of a ratio."""
    misses_ppm: Floats
    """(CASES, BINS) its misses in ppm, over a day's outage."""


class Loss(NamedTuple):
    """Where a real loss lies among those that are drilled."""

    cue_share: float
    """The weight of the case WITH_CUES."""
    lag: int
    """The longest drilled lag under it."""
    onward: float
    """From 0 to 1, how far it is on the way to the next lag."""
    lag_min: float


def no_past() -> Floats:
    """(SLOTS, CASES, GUESSES + 2) a ring of the last day's quarter hours."""
    return np.full((SLOTS, CASES, READING + 1), -np.inf)


@compiled
def drill(
    past: Floats,
    scores: Scores,
    case: int,
    minute: int,
    ppm: float,
    levels: Guesses,
    lift_ppm: float,
    floor_ppm: float,
) -> None:
    """Keep this minute in `past`, and score it as if the sensor had died at each lag before it."""
    entry = past[minute // EVERY_MIN % SLOTS, case]
    entry[HOLD], entry[USUAL], entry[LINEAR], entry[ROOT] = levels
    entry[MADE_AT], entry[READING] = minute, ppm
    busy = _busy_share(lift_ppm)
    for lag in range(LAGS):
        # A slow sensor leaves slots empty, so look up to an hour further back.
        for further in range(4):
            slot = (minute - LAGS_MIN[lag]) // EVERY_MIN - further
            then = past[slot % SLOTS, case]
            if then[MADE_AT] >= slot * EVERY_MIN and then[MADE_AT] != minute:
                levels_then = then[HOLD], then[USUAL], then[LINEAR], then[ROOT]
                guesses = guesses_from(levels, levels_then, then[READING], minute - then[MADE_AT], floor_ppm)
                _score(scores, case, lag, busy, guesses, ppm, floor_ppm)
                break


@compiled
def _score(
    scores: Scores, case: int, lag: int, busy: float, guesses: Guesses, ppm: float, floor_ppm: float
) -> None:
    total, weight = _vote(scores.errors, case, lag, busy, guesses, 1.0)
    estimate_ppm = total / weight
    scores.misses_ppm[case, _bin(abs(ppm - estimate_ppm), LEAST_MISS_PPM)] += _SPANS[lag]
    miss = _bin(abs(math.log(band_level(ppm, floor_ppm) / band_level(estimate_ppm, floor_ppm))), LEAST_MISS)
    raised = _busy_share(estimate_ppm - floor_ppm)
    scores.misses[case, lag, QUIET, miss] += 1 - raised
    scores.misses[case, lag, BUSY, miss] += raised
    weight = importance(ppm - floor_ppm)
    for column in range(COUNT + 1):
        error = 1.0 if column == COUNT else math.log(abs(guesses[column] - ppm) + SLIGHT_PPM)
        scores.errors[case, lag, QUIET, column] += (1 - busy) * weight * error
        scores.errors[case, lag, BUSY, column] += busy * weight * error


@compiled
def guesses_from(
    now: Guesses, then: Guesses, reading_ppm: float, lag_min: float, floor_ppm: float
) -> Guesses:
    """The four guesses: each one's level now, plus what is left of its offset from the last reading."""
    least_ppm = min(reading_ppm, floor_ppm)
    usual_left, fitted_left = math.exp(-lag_min / USUAL_FADE_MIN), math.exp(-lag_min / FITTED_FADE_MIN)
    return (
        max(now[HOLD] + (reading_ppm - then[HOLD]), least_ppm),
        max(now[USUAL] + (reading_ppm - then[USUAL]) * usual_left, least_ppm),
        max(now[LINEAR] + (reading_ppm - then[LINEAR]) * fitted_left, least_ppm),
        max(now[ROOT] + (reading_ppm - then[ROOT]) * fitted_left, least_ppm),
    )


@compiled
def place_loss(cue_share: float, lag_min: float) -> Loss:
    if lag_min >= LAGS_MIN[-1]:
        return Loss(cue_share, LAGS - 2, 1.0, lag_min)
    lag = 0
    while lag_min > LAGS_MIN[lag + 1]:
        lag += 1
    onward = math.log(lag_min / LAGS_MIN[lag]) / math.log(LAGS_MIN[lag + 1] / LAGS_MIN[lag])
    return Loss(cue_share, lag, max(onward, 0.0), lag_min)


@compiled
def _share_of(loss: Loss, case: int, lag: int) -> float:
    """How much the drills of this case and lag count for the loss."""
    of_case = loss.cue_share if case == WITH_CUES else 1 - loss.cue_share
    return of_case * (loss.onward if lag > loss.lag else 1 - loss.onward)


@compiled
def mix(errors: Floats, loss: Loss, lift_ppm: float, guesses: Guesses) -> float:
    """The estimate: the guesses, weighted by how well they have done in drills like this loss."""
    # After the day that is drilled, the last reading tells ever less.
    hold_weight, total, weight = math.exp(min(1 - loss.lag_min / DAY_MIN, 0.0)), 0.0, 0.0
    for case in range(CASES):
        for lag in range(loss.lag, loss.lag + 2):
            share = _share_of(loss, case, lag)
            if share > 0:
                own_total, own_weight = _vote(errors, case, lag, _busy_share(lift_ppm), guesses, hold_weight)
                total, weight = total + share * own_total, weight + share * own_weight
    return total / weight


@compiled
def _vote(
    errors: Floats, case: int, lag: int, busy: float, guesses: Guesses, hold_weight: float
) -> tuple[float, float]:
    """The sum of the guesses times their shares in one case and at one lag, and the sum of those shares."""
    total = weight = 0.0
    for state in (QUIET, BUSY):
        part = busy if state == BUSY else 1 - busy
        if part > 0:
            sharpness = SHARPNESS / (errors[case, lag, state, COUNT] + EVIDENCE)
            all_odds = own_total = own_weight = 0.0
            for guess in range(GUESSES):
                odds = FIRST_MIX[case, state, guess] * math.exp(-sharpness * errors[case, lag, state, guess])
                all_odds += odds
                odds *= hold_weight if guess == HOLD else 1.0
                own_total, own_weight = own_total + odds * guesses[guess], own_weight + odds
            total, weight = total + part * own_total / all_odds, weight + part * own_weight / all_odds
    return total, weight


@compiled
def band_ratio(misses: Floats, loss: Loss, rise_ppm: float) -> float:
    """The band reaches from the `band_level` divided by this, to that level times this."""
    log_ratio, raised = 0.0, _busy_share(rise_ppm)
    for case in range(CASES):
        for lag in range(loss.lag, loss.lag + 2):
            for state in (QUIET, BUSY):
                share = (raised if state == BUSY else 1 - raised) * _share_of(loss, case, lag)
                if share > 0:
                    counts, count = misses[case, lag, state], 0.0
                    for place in range(BINS):
                        count += counts[place]
                    known = quantile(counts, LEAST_MISS, COVERAGE * count)
                    doubt = (FIRST_WEIGHT / (count + FIRST_WEIGHT)) ** 2
                    log_ratio += share * (doubt * FIRST_MISSES[lag] + (1 - doubt) * known)
    # Outside the drilled lags, the band narrows as a random walk's does, and widens slowly.
    log_ratio *= math.sqrt(min(loss.lag_min / EVERY_MIN, 1.0)) * max(loss.lag_min / DAY_MIN, 1.0) ** 0.1
    return math.exp(log_ratio)


@compiled
def band_level(ppm: float, floor_ppm: float) -> float:
    return max(ppm - floor_ppm, -BAND_PPM / 2) + BAND_PPM


@compiled
def quantile(counts: Sequence[float] | Floats, least: float, covered: float) -> float:
    """The miss under which a histogram has `covered` of its counts."""
    for place in range(BINS):
        if 0 < covered <= counts[place]:
            return float(least * 2 ** ((place + covered / counts[place]) / BINS_AN_OCTAVE))
        covered -= counts[place]
    return 0.0


@compiled
def _bin(miss: float, least: float) -> int:
    return min(int(math.log2(max(miss / least, 1.0)) * BINS_AN_OCTAVE), BINS - 1)


@compiled
def _busy_share(lift_ppm: float) -> float:
    return min(max(lift_ppm / BUSY_PPM, 0.0), 1.0)
