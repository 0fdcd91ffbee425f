"""Rehearsal: every quarter of an hour, what the estimate would be had the sensor died some time ago.

Four *guesses* are scored, with models that were fitted up to a day earlier. Their errors set the mix, and the
mix's errors set the band. Both are kept for two *cases*, with the other sensors and without any, and for
several times since the loss.
"""

import math

import numpy as np

from corrfl_stream.air.estimate.regression import importance
from corrfl_stream.arrays import Floats
from corrfl_stream.compiled import allocating, compiled
from corrfl_stream.local_week import DAY_MIN

HOLD, USUAL, LINEAR, ROOT = range(4)
GUESSES = 4
FADE_MIN = np.array([np.inf, 90.0, 360.0, 360.0])
"""Each guess starts from the last reading, and its offset from that fades with this time constant."""
WITH_SENSORS, WITHOUT = range(2)
CASES = 2

EVERY_MIN = 15
SLOTS = DAY_MIN // EVERY_MIN
LAGS_MIN = np.array([15, 45, 120, 300, 720, 1380])
LAGS = len(LAGS_MIN)
_SPANS = np.diff(np.array([0, 30, 80, 210, 510, 1050, DAY_MIN])) / DAY_MIN
"""The share of a day's outage that each lag stands for."""

BUSY_PPM = 50.0
"""A room is busy once its cues add this much. Other guesses win then than in an empty room."""
FIRST_MIX = np.array([[[0.05, 0.15, 0.7, 0.1], [0.02, 0.03, 0.9, 0.05]], [[0.1, 0.7, 0.1, 0.1]] * 2])
"""(CASES, quiet and busy, GUESSES), before any rehearsal."""
SLIGHT_PPM = 40.0
"""Errors are averaged as log(error + this), or a day on which all guesses fail would drown the rest."""
SHARPNESS = 16.0
"""A guess's share falls with this power of that average."""
EVIDENCE = 400.0
"""With this many rehearsals, half of that sharpness applies. Those of one day are much alike."""

BAND_PPM = 60.0
"""The band is a ratio of the rise plus this, so it is narrow in an empty room and wide in a full one."""
BINS, LEAST_MISS, BINS_AN_OCTAVE = 24, 0.01, 3
LEAST_MISS_PPM = 4.0
FIRST_MISSES = np.array([0.3, 0.55, 0.8, 1.0, 1.1, 1.2])
"""By lag, the log of that ratio before any rehearsal."""
FIRST_WEIGHT = 24.0
COVERAGE = 0.8
COVERAGE_WITH_FAN = 0.9
"""Of rehearsals against a modelled shadow, weekends included, for four real minutes in five of a working
day."""


@compiled
def fill_guesses(
    now: Floats, then: Floats, reading_ppm: float, lag_min: float, floor_ppm: float, guesses: Floats
) -> None:
    """From each guess's level now, and when the last reading was taken."""
    for k in range(GUESSES):
        offset_ppm = (reading_ppm - then[k]) * math.exp(-lag_min / FADE_MIN[k])
        guesses[k] = max(now[k] + offset_ppm, min(reading_ppm, floor_ppm))


@compiled
def busy_share(lift_ppm: float) -> float:
    return min(max(lift_ppm / BUSY_PPM, 0.0), 1.0)


@allocating
def add_shares(errors: Floats, case: int, lag: int, busy: float, part: float, shares: Floats) -> None:
    """Add `part` of the mix. `errors` is (CASES, LAGS, quiet and busy, GUESSES + 1): sums, then the count."""
    odds = np.empty(GUESSES)
    for state in range(2):
        weight = part * (busy if state else 1 - busy)
        if weight > 0:
            sharpness = SHARPNESS / (errors[case, lag, state, GUESSES] + EVIDENCE)
            for k in range(GUESSES):
                odds[k] = FIRST_MIX[case, state, k] * math.exp(-sharpness * errors[case, lag, state, k])
            weight /= odds.sum()
            for k in range(GUESSES):
                shares[k] += weight * odds[k]


@compiled
def mixed(guesses: Floats, shares: Floats) -> float:
    total = 0.0
    for k in range(GUESSES):
        total += guesses[k] * shares[k]
    return float(total / shares.sum())


@compiled
def band_level(ppm: float, floor_ppm: float) -> float:
    return max(ppm - floor_ppm, -BAND_PPM / 2) + BAND_PPM


@compiled
def _count(counts: Floats, miss: float, least: float, weight: float) -> None:
    counts[min(int(math.log2(max(miss / least, 1)) * BINS_AN_OCTAVE), BINS - 1)] += weight


@compiled
def covering(counts: Floats, least: float, coverage: float) -> float:
    """The miss that this share stays under."""
    left = coverage * counts.sum()
    for place in range(BINS):
        if 0 < left <= counts[place]:
            return float(least * 2 ** ((place + left / counts[place]) / BINS_AN_OCTAVE))
        left -= counts[place]
    return 0.0


@compiled
def band_ratio(misses: Floats, case: int, lag: int, rise_ppm: float) -> float:
    """The log of the ratio. `misses` is (CASES, LAGS, estimates near the floor and above it, BINS)."""
    ratio, busy = 0.0, busy_share(rise_ppm)
    for state in range(2):
        count, known = (
            misses[case, lag, state].sum(),
            covering(misses[case, lag, state], LEAST_MISS, COVERAGE),
        )
        doubt = (FIRST_WEIGHT / (count + FIRST_WEIGHT)) ** 2
        ratio += (busy if state else 1 - busy) * (doubt * FIRST_MISSES[lag] + (1 - doubt) * known)
    return ratio


@compiled
def between_lags(lag_min: float) -> tuple[int, float]:
    """The rehearsed lag below, and how far this one is on the way to the next."""
    lag = 0
    while lag < LAGS - 2 and lag_min > LAGS_MIN[lag + 1]:
        lag += 1
    way = math.log(lag_min / LAGS_MIN[lag]) / math.log(LAGS_MIN[lag + 1] / LAGS_MIN[lag])
    return lag, min(max(way, 0.0), 1.0)


def no_past() -> Floats:
    """(SLOTS, CASES, GUESSES + 2): each guess's level, then the minute and the reading."""
    return np.full((SLOTS, CASES, GUESSES + 2), -np.inf)


@allocating
def rehearse(
    past: Floats,
    scores: tuple[Floats, Floats, Floats],
    case: int,
    minute: int,
    lift_ppm: float,
    floor_ppm: float,
) -> None:
    """Score the newest entry of `past` as if the sensor had died at each of several earlier ones."""
    errors, misses, misses_ppm = scores
    now = past[minute // EVERY_MIN % SLOTS, case]
    reading_ppm, busy = now[GUESSES + 1], busy_share(lift_ppm)
    guesses, shares = np.empty(GUESSES), np.empty(GUESSES)
    for lag in range(LAGS):
        # A slow sensor leaves slots empty, so look up to an hour further back.
        for further in range(4):
            slot = (minute - LAGS_MIN[lag]) // EVERY_MIN - further
            then = past[slot % SLOTS, case]
            if then[GUESSES] < slot * EVERY_MIN or then[GUESSES] == minute:
                continue
            fill_guesses(now, then, then[GUESSES + 1], minute - then[GUESSES], floor_ppm, guesses)
            shares[:] = 0
            add_shares(errors, case, lag, busy, 1.0, shares)
            estimate_ppm = mixed(guesses, shares)
            ratio = band_level(reading_ppm, floor_ppm) / band_level(estimate_ppm, floor_ppm)
            raised = busy_share(estimate_ppm - floor_ppm)
            _count(misses_ppm[case], abs(reading_ppm - estimate_ppm), LEAST_MISS_PPM, _SPANS[lag])
            for state in range(2):
                _count(
                    misses[case, lag, state],
                    abs(math.log(ratio)),
                    LEAST_MISS,
                    raised if state else 1 - raised,
                )
                weight = (busy if state else 1 - busy) * importance(reading_ppm - floor_ppm)
                errors[case, lag, state, GUESSES] += weight
                for k in range(GUESSES):
                    errors[case, lag, state, k] += weight * math.log(
                        abs(guesses[k] - reading_ppm) + SLIGHT_PPM
                    )
            break
