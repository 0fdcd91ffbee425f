"""The borrower's work at every minute. `borrower.py` describes the arrays."""

import math

import numpy as np

from corrfl_schemas.sensing import OUTDOOR_PPM
from corrfl_stream.air.estimate import regression
from corrfl_stream.air.estimate.kernel import LEARN_EVERY_MIN, LEAST_PPM, LONGEST_INTERVAL_MIN
from corrfl_stream.air.estimate.rehearsal import BAND_PPM, FADE_MIN, LINEAR
from corrfl_stream.air.minute import BORROWED, ESTIMATED, MEASURED, NOTHING, Minute
from corrfl_stream.air.sharing import fits, signs
from corrfl_stream.air.sharing.fits import COLUMNS, EMPTY, FITS, MISS, SET_BITS, SET_SIGNS
from corrfl_stream.air.sharing.signs import SIGN_COUNT, WARMTH
from corrfl_stream.arrays import Floats
from corrfl_stream.compiled import allocating, compiled
from corrfl_stream.local_week import DAY_MIN

YOUNG_MIN = 4 * DAY_MIN
"""A room that has learned from this many minutes of its own borrows nothing."""
KNOWN_USE_MIN = 180
"""By this many minutes in use, a room has learned for itself what a sign of use means."""
BUSY_PPM = 100.0
BETWEEN_ROOMS = 1.0
"""The log of the ratio within which the same signs lift CO₂ in four rooms of five."""
_FADE_MIN = float(FADE_MIN[LINEAR])

# Entries of `reading`.
READ_AT, PPM = range(2)
Arrays = tuple[Floats, Floats, Floats, Floats, int, Floats, Floats, Floats, Floats]


@compiled
def best_fit(shared: Floats, there: int) -> int:
    """`there` has a bit for each sign. It is -1 if no fit for those has been taught."""
    for fit in range(FITS):
        if there & SET_BITS[fit] == SET_BITS[fit] and not math.isnan(shared[fit, EMPTY]):
            return fit
    return -1


@compiled
def _borrow(weights: Floats, lift_ppm: float, teachers: int, now: Minute) -> None:
    """The band is a ratio of the rise: what the teachers' own fits miss, and how far rooms differ."""
    level_ppm = weights[EMPTY] + lift_ppm + BAND_PPM
    ratio = math.hypot(math.log1p(weights[MISS] / level_ppm), BETWEEN_ROOMS * max(lift_ppm, 0) / level_ppm)
    ratio *= math.sqrt(1 + 1 / teachers)
    base_ppm = OUTDOOR_PPM - BAND_PPM
    now["co2"] = base_ppm + level_ppm
    now["low"], now["high"] = base_ppm + level_ppm * math.exp(-ratio), base_ppm + level_ppm * math.exp(ratio)


@compiled
def _draw_toward(borrowed_ppm: float, lift_ppm: float, used_min: float, now: Minute) -> None:
    """A young room's own estimate is soon the better one. The band grows to hold it as it was and as it is.

    After its first day, it is only raised, and only while a room that has hardly been used is in use.
    """
    share, gap_ppm = max(1 - now["learned_min"] / DAY_MIN, 0), max(borrowed_ppm, LEAST_PPM) - now["co2"]
    if gap_ppm > 0:
        share = max(share, max(1 - used_min / KNOWN_USE_MIN, 0) * min(lift_ppm / BUSY_PPM, 1))
    shift_ppm = share * gap_ppm
    now["co2"] += shift_ppm
    now["low"] = max(now["low"] + min(shift_ppm, 0), LEAST_PPM)
    now["high"] += max(shift_ppm, 0)


@allocating
def step(borrower: Arrays, now: Minute, total: Floats, signals: Floats) -> None:
    """Learn from the minute, and put what is borrowed into its estimate."""
    sums, spans, seen_min, shared, teachers, traces, heard_at, reading, traces_then = borrower
    minute, there, present, inputs = now["minute"], 0, np.empty(SIGN_COUNT), np.empty(COLUMNS)
    signs.read_signs(total, signals, spans, seen_min, present)
    for sign in range(SIGN_COUNT):
        if not math.isnan(present[sign]):
            regression.integrate(traces, sign, present[sign], minute - heard_at[sign])
            heard_at[sign], there = minute, there | 1 << sign

    if now["reading"] > 0:
        since_min = minute - reading[READ_AT]
        reading[READ_AT], reading[PPM] = minute, now["reading"]
        for sign in range(SIGN_COUNT):
            for k in range(regression.TRACES):
                traces_then[sign, k] = traces[sign, 0, k]
        weight_min = since_min if LEARN_EVERY_MIN < since_min <= LONGEST_INTERVAL_MIN else LEARN_EVERY_MIN
        for fit in range(FITS if since_min > minute % LEARN_EVERY_MIN else 0):
            if there & SET_BITS[fit] == SET_BITS[fit]:
                fits.write_inputs(traces_then, fit, inputs)
                fits.learn(sums[fit], inputs, now["reading"], weight_min)

    fit = best_fit(shared, there) if now["basis"] != MEASURED and now["learned_min"] < YOUNG_MIN else -1
    if fit < 0:
        return
    weights = shared[fit]
    fits.write_inputs(traces[:, 0], fit, inputs)
    lift_ppm = fits.lift_ppm(weights, inputs)
    if now["basis"] == NOTHING:
        now["basis"], now["floor"], now["lit"] = BORROWED, OUTDOOR_PPM, signs.lit(traces, there, seen_min[0])
        _borrow(weights, lift_ppm, teachers, now)
    elif SET_SIGNS[fit, 0] != WARMTH:
        fits.write_inputs(traces_then, fit, inputs)
        empty_ppm = now["floor"] + weights[EMPTY]
        offset_ppm = reading[PPM] - empty_ppm - fits.lift_ppm(weights, inputs)
        offset_ppm *= math.exp((reading[READ_AT] - minute) / _FADE_MIN)
        _draw_toward(empty_ppm + lift_ppm + offset_ppm, lift_ppm, sums[fit, fits.USED_MIN], now)
        now["basis"] = ESTIMATED
