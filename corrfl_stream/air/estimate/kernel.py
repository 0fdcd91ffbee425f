"""The estimator's work at every minute. `estimator.py` describes the arrays."""

import math
from typing import Any

import numpy as np

from corrfl_stream.air.estimate import regression, rehearsal, week
from corrfl_stream.air.estimate.regression import CUE_COUNT, INPUTS
from corrfl_stream.air.estimate.rehearsal import CASES, GUESSES, HOLD, WITH_SENSORS
from corrfl_stream.air.minute import ESTIMATED, MEASURED, NOTHING, USUAL, Minute
from corrfl_stream.arrays import Floats
from corrfl_stream.compiled import allocating, compiled
from corrfl_stream.local_week import DAY_MIN

LEARN_EVERY_MIN = 5
LEAST_PPM, MOST_PPM = 100.0, 40_000.0
FIRST_INTERVAL_MIN, LONGEST_INTERVAL_MIN = 5, 60
CROWD_PPM = 1000.0
"""What a crowd may add in a room that has never been seen in use."""

# Entries of `totals`.
LEARNED_MIN, STEP_PPM = range(2)
# Entries of `status`.
REVIEW_AT, FITTED_CUES, KNOWN_CUES, SENSOR_SHARE, INTERVAL_MIN, SMOOTH_PPM, FLOOR_PPM, READ_AT, READ_PPM = (
    range(9)
)
# Columns of `anchors`, after the inputs.
AT, LATE_MIN, PPM, WEEK_MIN = range(INPUTS, INPUTS + 4)
NEWEST, CHANGED = range(2)
IN_USE = CASES
"""The model of a real loss, after those that are rehearsed."""


@compiled
def _follow_interval(gaps: Floats, gap_min: float) -> float:
    """The second longest of the last gaps, so that one lost reading changes nothing. Zero is no gap."""
    longest, second = gap_min, 0.0
    for i in range(len(gaps) - 1, 0, -1):
        gaps[i] = gaps[i - 1]
        longest, second = max(longest, gaps[i]), max(second, min(longest, gaps[i]))
    gaps[0] = gap_min
    return second or longest


@compiled
def _fill_levels(
    model: Floats, rises: Floats, inputs: Floats, week_min: int, floor_ppm: float, levels: Floats
) -> float:
    """Each guess without its offset. Returns what the cues add."""
    levels[rehearsal.LINEAR], levels[rehearsal.ROOT], lift_ppm = regression.predict(model, inputs, floor_ppm)
    levels[HOLD] = floor_ppm
    levels[rehearsal.USUAL] = floor_ppm + week.usual_rise(rises, week_min)
    return lift_ppm


@allocating
def _learn(learned: Any, flight: Any, minute: int, since_min: float) -> None:
    """From the newest reading, if it is the first of its five minutes."""
    totals, sums, ranges, hours, lows, errors, misses, misses_ppm = learned
    status, _, _, _, anchors, past, models, rises = flight
    inputs, ppm, week_min = anchors[NEWEST], anchors[NEWEST, PPM], int(anchors[NEWEST, WEEK_MIN])
    weight_min = max(LEARN_EVERY_MIN, min(since_min, status[INTERVAL_MIN]))

    share = min(weight_min / 20, 1) if since_min < 120 else 1
    status[SMOOTH_PPM] += share * (status[READ_PPM] - status[SMOOTH_PPM])
    was, totals[LEARNED_MIN] = totals[LEARNED_MIN], totals[LEARNED_MIN] + weight_min
    block = int(totals[LEARNED_MIN] // week.BLOCK_MIN)
    low = lows[block % len(lows)] if block == was // week.BLOCK_MIN else math.inf
    lows[block % len(lows)] = min(low, status[SMOOTH_PPM])
    status[FLOOR_PPM] = floor_ppm = week.floor_ppm(lows, totals[LEARNED_MIN])

    if since_min > minute % rehearsal.EVERY_MIN:
        for case in range(CASES):
            entry = past[minute // rehearsal.EVERY_MIN % rehearsal.SLOTS, case]
            lift_ppm = _fill_levels(models[case], rises[0], inputs, week_min, floor_ppm, entry)
            entry[GUESSES], entry[GUESSES + 1] = minute, ppm
            rehearsal.rehearse(past, (errors, misses, misses_ppm), case, minute, lift_ppm, floor_ppm)
    expected_ppm = regression.predict(models[WITH_SENSORS], inputs, floor_ppm)[regression.ROOT]
    miss_ppm = abs(ppm - expected_ppm) if totals[LEARNED_MIN] > DAY_MIN else 0.0
    regression.learn(sums, ranges, inputs, ppm, floor_ppm, weight_min, miss_ppm)
    week.learn(hours, week_min, ppm - floor_ppm, weight_min)
    status[FITTED_CUES] = -1


@allocating
def _estimate(learned: Any, flight: Any, now: Minute, cues: int) -> None:
    """Write CO₂ and its band."""
    _, _, ranges, _, _, errors, misses, _ = learned
    status, _, traces, _, anchors, _, models, rises = flight
    minute, week_min, floor_ppm, anchor = now["minute"], now["week_min"], status[FLOOR_PPM], anchors[NEWEST]
    inputs, levels, then, guesses = np.empty(INPUTS), np.empty(GUESSES), np.empty(GUESSES), np.empty(GUESSES)
    regression.write_inputs(traces, cues, week_min, inputs)
    now["lift"] = _fill_levels(models[IN_USE], rises[1], inputs, week_min, floor_ppm, levels)
    busy = rehearsal.busy_share(now["lift"])
    _fill_levels(models[IN_USE], rises[1], anchor, int(anchor[WEEK_MIN]), floor_ppm, then)
    lag_min = min(max(minute - anchor[AT], 1), 30.0 * DAY_MIN)
    rehearsal.fill_guesses(levels, then, anchor[PPM], lag_min, floor_ppm, guesses)

    below, way = rehearsal.between_lags(lag_min)
    parts, shares, ratio = np.zeros((CASES, rehearsal.LAGS)), np.zeros(GUESSES), 0.0
    for case in range(CASES):
        for lag in range(below, below + 2):
            part = status[SENSOR_SHARE] if case == WITH_SENSORS else 1 - status[SENSOR_SHARE]
            parts[case, lag] = part * (way if lag > below else 1 - way)
            rehearsal.add_shares(errors, case, lag, busy, parts[case, lag], shares)
    # After the day that is rehearsed, the last reading tells ever less.
    shares[HOLD] *= math.exp(min(1 - lag_min / DAY_MIN, 0))
    ppm = min(max(rehearsal.mixed(guesses, shares), LEAST_PPM), MOST_PPM)

    for case in range(CASES):
        for lag in range(below, below + 2):
            if parts[case, lag] > 0:
                ratio += parts[case, lag] * rehearsal.band_ratio(misses, case, lag, ppm - floor_ppm)
    # Outside the rehearsed lags, the band narrows as a random walk's does, and widens slowly.
    ratio *= math.sqrt(min(lag_min / rehearsal.EVERY_MIN, 1)) * max(lag_min / DAY_MIN, 1) ** 0.1
    level = rehearsal.band_level(ppm, floor_ppm)
    # No rehearsal tells how far off it is in a room that has never been this full.
    unseen_ppm = CROWD_PPM * regression.unfamiliar_share(ranges, inputs, cues & int(status[KNOWN_CUES]))
    now["co2"] = ppm
    now["low"] = max(ppm - level * (1 - math.exp(-ratio)), LEAST_PPM)
    now["high"] = min(ppm + math.hypot(level * (math.exp(ratio) - 1), unseen_ppm), MOST_PPM)


@compiled
def _cue_bits(signals: Floats) -> int:
    cues = 0
    for cue in range(CUE_COUNT):
        cues |= (signals[cue] > 0) << cue
    return cues


@compiled
def _is_measured(flight: Any, now: Minute) -> bool:
    status, anchors = flight[0], flight[4]
    interval_min = status[INTERVAL_MIN]
    stands = now["minute"] - anchors[NEWEST, AT] <= min(3 * interval_min, interval_min + 20)
    return bool(now["reading"] > 0 or (stands and not now["set_aside"]))


@compiled
def needs_fit(estimator: Any, now: Minute, signals: Floats) -> bool:
    """Whether `Estimator.fit` must be called before this minute's step."""
    learned_min, status = estimator[0][0][LEARNED_MIN], estimator[1][0]
    if now["reading"] > 0:
        return bool(learned_min >= status[REVIEW_AT])
    return bool(
        learned_min and not _is_measured(estimator[1], now) and status[FITTED_CUES] != _cue_bits(signals)
    )


@allocating
def _read(learned: Any, flight: Any, now: Minute, cues: int, gap_ppm: float) -> None:
    totals, (status, gaps, traces, _, anchors) = learned[0], flight[:5]
    minute, ppm = now["minute"], now["reading"]
    since_min, step_ppm = minute - status[READ_AT], abs(ppm - status[READ_PPM])
    status[READ_AT], status[READ_PPM] = minute, ppm
    if since_min <= LONGEST_INTERVAL_MIN:
        status[INTERVAL_MIN] = _follow_interval(gaps, since_min)
        totals[STEP_PPM] += (step_ppm / math.sqrt(since_min) - totals[STEP_PPM]) / 30
    for row in range(2 if step_ppm else 1):
        regression.write_inputs(traces, cues, now["week_min"], anchors[row])
        anchors[row, AT], anchors[row, LATE_MIN] = minute, now["late_min"]
        anchors[row, PPM], anchors[row, WEEK_MIN] = ppm + gap_ppm, now["week_min"]
    if since_min > minute % LEARN_EVERY_MIN:
        _learn(learned, flight, minute, since_min)


@allocating
def step(estimator: Any, now: Minute, total: Floats, signals: Floats, apart: Floats, gap_ppm: float) -> None:
    """Learn from the minute, and tell its CO₂: the reading, or else an estimate of the shadow of `fan.py`."""
    learned, flight = estimator
    totals, (status, _, traces, heard_at, anchors) = learned[0], flight[:5]
    minute, cues, measured = now["minute"], _cue_bits(signals), _is_measured(flight, now)
    for cue in range(CUE_COUNT):
        if signals[cue] > 0:
            regression.integrate(traces, cue, total[cue] / signals[cue], minute - heard_at[0, cue])
            heard_at[0, cue] = minute
            if apart[cue] > 0:
                heard_at[1, cue] = minute
    if now["reading"] > 0:
        _read(learned, flight, now, cues, gap_ppm)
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
        _estimate(learned, flight, now, cues)
    else:
        now["basis"], now["co2"], now["low"], now["high"] = NOTHING, math.nan, math.nan, math.nan
