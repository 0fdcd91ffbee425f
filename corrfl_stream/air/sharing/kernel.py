"""The borrower's work at every minute, compiled by numba. `borrower.py` describes the arrays."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numba import njit
from numba.extending import register_jitable

from corrfl_stream.air.estimate import regression
from corrfl_stream.air.estimate.kernel import (
    BORROWED,
    CROWD_PPM,
    ESTIMATED,
    LEARN_EVERY_MIN,
    LEAST_PPM,
    LONGEST_INTERVAL_MIN,
    MEASURED,
    NOTHING,
)
from corrfl_stream.air.estimate.rehearsal import BAND_PPM, FADE_MIN, LINEAR
from corrfl_stream.air.estimate.week import DAY_MIN
from corrfl_stream.air.sharing import fits, signs
from corrfl_stream.air.sharing.fits import COLUMNS, EMPTY, FITS, MISS, SET_BITS, SET_SIGNS
from corrfl_stream.air.sharing.signs import SIGN_COUNT, WARMTH
from corrfl_stream.learning.arrays import Floats, Ints
from corrfl_stream.learning.compiled import checksum

OUTDOOR_PPM = 420.0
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


@register_jitable
def best_fit(shared: Floats, there: int) -> int:
    """`there` has a bit for each sign. It is -1 if no fit for those has been taught."""
    for fit in range(FITS):
        if there & SET_BITS[fit] == SET_BITS[fit] and not math.isnan(shared[fit, EMPTY]):
            return fit
    return -1


@register_jitable
def _borrow(weights: Floats, lift_ppm: float, teachers: int, ppm: Floats) -> None:
    """The band is a ratio of the rise: what the teachers' own fits miss, and how far rooms differ."""
    level_ppm = weights[EMPTY] + lift_ppm + BAND_PPM
    ratio = math.hypot(math.log1p(weights[MISS] / level_ppm), BETWEEN_ROOMS * max(lift_ppm, 0) / level_ppm)
    ratio *= math.sqrt(1 + 1 / teachers)
    for place, sign in enumerate((0, -1, 1)):
        ppm[place] = OUTDOOR_PPM - BAND_PPM + level_ppm * math.exp(sign * ratio)


@register_jitable
def _draw_toward(
    borrowed_ppm: float, lift_ppm: float, learned_min: float, used_min: float, ppm: Floats
) -> None:
    """A young room's own estimate is soon the better one. The band grows to hold it as it was and as it is.

    After its first day, it is only raised, and only while a room that has hardly been used is in use.
    """
    share, gap_ppm = max(1 - learned_min / DAY_MIN, 0), max(borrowed_ppm, LEAST_PPM) - ppm[0]
    if gap_ppm > 0:
        share = max(share, max(1 - used_min / KNOWN_USE_MIN, 0) * min(lift_ppm / BUSY_PPM, 1))
    shift_ppm = share * gap_ppm
    ppm[0] += shift_ppm
    ppm[1] = max(ppm[1] + min(shift_ppm, 0), LEAST_PPM)
    ppm[2] += max(shift_ppm, 0)


def _compile(sources: int) -> Callable[..., None]:
    @njit(cache=True, error_model="numpy")
    def run(
        start: int,
        labels: Floats,
        total: Floats,
        signals: Floats,
        learned: tuple[Floats, Floats, Floats, Floats, int],
        flight: tuple[Floats, Floats, Floats, Floats],
        estimates: tuple[Ints, Floats, Floats],
        crowded_ppm: Floats,
    ) -> None:
        assert sources >= 0
        sums, spans, seen_min, shared, teachers = learned
        traces, heard_at, reading, traces_then = flight
        basis, ppm, history = estimates
        now, inputs = np.empty(SIGN_COUNT), np.empty(COLUMNS)
        for t in range(len(labels)):
            minute, there = start + t, 0
            signs.read_signs(total[t], signals[t], spans, seen_min, now)
            for sign in range(SIGN_COUNT):
                if not math.isnan(now[sign]):
                    regression.integrate(traces, sign, now[sign], minute - heard_at[sign])
                    heard_at[sign], there = minute, there | 1 << sign

            if not math.isnan(labels[t]):
                since_min = minute - reading[READ_AT]
                reading[READ_AT], reading[PPM] = minute, labels[t]
                for sign in range(SIGN_COUNT):
                    for k in range(regression.TRACES):
                        traces_then[sign, k] = traces[sign, 0, k]
                weight_min = (
                    since_min if LEARN_EVERY_MIN < since_min <= LONGEST_INTERVAL_MIN else LEARN_EVERY_MIN
                )
                for fit in range(FITS if since_min > minute % LEARN_EVERY_MIN else 0):
                    if there & SET_BITS[fit] == SET_BITS[fit]:
                        fits.write_inputs(traces_then, fit, inputs)
                        fits.learn(sums[fit], inputs, labels[t], weight_min)

            crowded_ppm[t], floor_ppm, learned_min = ppm[t, 0], history[t, 0], history[t, 1]
            fit = best_fit(shared, there) if basis[t] != MEASURED and learned_min < YOUNG_MIN else -1
            if fit < 0:
                continue
            weights = shared[fit]
            fits.write_inputs(traces[:, 0], fit, inputs)
            lift_ppm = fits.lift_ppm(weights, inputs)
            if basis[t] == NOTHING:
                basis[t] = BORROWED
                _borrow(weights, lift_ppm, teachers, ppm[t])
                # No other room can tell how full this one is.
                crowded_ppm[t] = ppm[t, 0] + CROWD_PPM * signs.in_use(traces, there, seen_min[0])
            elif SET_SIGNS[fit, 0] != WARMTH:
                fits.write_inputs(traces_then, fit, inputs)
                empty_ppm = floor_ppm + weights[EMPTY]
                offset_ppm = reading[PPM] - empty_ppm - fits.lift_ppm(weights, inputs)
                offset_ppm *= math.exp((reading[READ_AT] - minute) / _FADE_MIN)
                used_min = sums[fit, fits.USED_MIN]
                _draw_toward(empty_ppm + lift_ppm + offset_ppm, lift_ppm, learned_min, used_min, ppm[t])
                basis[t], crowded_ppm[t] = ESTIMATED, ppm[t, 0]

    return run


run = _compile(checksum(Path(str(module.__file__)) for module in (regression, fits, signs)))
