"""One room's part in sharing: it learns weights for the others, and borrows theirs where it knows too little.

Nothing that a room learns rests on what it has borrowed. So no room passes on another's weights, and one with
YOUNG_MIN minutes of its own has exactly the outlook that it would have alone.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from corrfl_schemas.limits import MAX_INTERVAL_MIN
from corrfl_schemas.sensing import DAY_MIN, OUTDOOR_PPM
from corrfl_stream.air.estimate import regression
from corrfl_stream.air.estimate.drills import BAND_PPM, FITTED_FADE_MIN
from corrfl_stream.air.estimate.estimator import LEARN_EVERY_MIN, LEAST_PPM
from corrfl_stream.air.estimate.regression import AVERAGE, TRACES
from corrfl_stream.air.minute import BORROWED, ESTIMATED, MEASURED, NOTHING, Minute
from corrfl_stream.air.sharing import fits, signs
from corrfl_stream.air.sharing.fits import COLUMNS, EMPTY, FITS, MISS, SET_BITS, SET_SIGNS
from corrfl_stream.air.sharing.signs import SIGN_COUNT, SIGNS, WARMTH
from corrfl_stream.arrays import Floats
from corrfl_stream.compiled import compiled, inlined

YOUNG_MIN = 4 * DAY_MIN
"""A room that has learned from this many minutes of its own borrows nothing."""
KNOWN_USE_MIN = 180
"""By this many minutes in use, a room has learned for itself what a sign of use means."""
BUSY_PPM = 100.0
BETWEEN_ROOMS = 1.0
"""The log of the ratio within which the same signs lift CO₂ in four rooms of five."""
SCRATCH = SIGN_COUNT + COLUMNS

# Entries of `reading`.
READ_AT, PPM = range(2)


@dataclass
class LearnedBorrower:
    sums: Floats = field(default_factory=lambda: np.zeros((fits.FITS, fits.SUMS)))
    spans: Floats = field(default_factory=signs.no_spans)
    seen_min: Floats = field(default_factory=lambda: np.zeros(1))
    """The minutes of presence in about the last week."""
    shared: Floats = field(default_factory=fits.no_weights)
    """The table that `teachers` other rooms have taught."""
    teachers: int = 0


@dataclass
class BorrowerInFlight:
    traces: Floats = field(default_factory=lambda: np.zeros((SIGN_COUNT, 2, TRACES)))
    heard_at: Floats = field(default_factory=lambda: np.full(SIGN_COUNT, -np.inf))
    reading: Floats = field(default_factory=lambda: np.array([-np.inf, 0]))
    """The newest reading's minute and CO₂."""
    traces_then: Floats = field(default_factory=lambda: np.zeros((SIGN_COUNT, TRACES)))
    """The traces at that reading."""


@dataclass
class Borrower:
    learned: LearnedBorrower = field(default_factory=LearnedBorrower)
    flight: BorrowerInFlight = field(default_factory=BorrowerInFlight)

    def take(self, shared: Floats, teachers: int) -> None:
        self.learned.shared, self.learned.teachers = shared, max(teachers, 1)

    def cues_at(self, minute: int) -> tuple[str, ...]:
        """The signs that a borrowed estimate for the minute just closed rests on."""
        there = sum(1 << sign for sign, at in enumerate(self.flight.heard_at.tolist()) if at == minute)
        fit = best_fit(self.learned.shared, there)
        return tuple(SIGNS[sign] for sign in fits.SETS[fit]) if fit >= 0 else ()


@inlined
def step(borrower: Borrower, now: Minute, scratch: Floats) -> None:
    """Learn from the minute, and put what is borrowed into its estimate."""
    learned, flight = borrower.learned, borrower.flight
    traces, traces_then, heard_at = flight.traces, flight.traces_then, flight.heard_at
    reading, is_young = flight.reading, now["learned_min"] < YOUNG_MIN
    minute, there, present, inputs = now["minute"], 0, scratch[:SIGN_COUNT], scratch[SIGN_COUNT:SCRATCH]
    signs.read_signs(now, learned.spans, learned.seen_min, present)
    for sign in range(SIGN_COUNT):
        if not math.isnan(present[sign]):
            regression.follow(traces, sign, present[sign], minute - heard_at[sign])
            heard_at[sign], there = minute, there | 1 << sign

    if now["reading"] > 0:
        since_min = minute - reading[READ_AT]
        reading[READ_AT], reading[PPM] = minute, now["reading"]
        for sign in range(SIGN_COUNT):
            for k in range(TRACES):
                traces_then[sign, k] = traces[sign, AVERAGE, k]
        weight_min = since_min if LEARN_EVERY_MIN < since_min <= MAX_INTERVAL_MIN else LEARN_EVERY_MIN
        for fit in range(FITS if since_min > minute % LEARN_EVERY_MIN else 0):
            if there & SET_BITS[fit] == SET_BITS[fit]:
                fits.write_inputs(traces_then, fit, inputs)
                fits.learn(learned.sums[fit], inputs, now["reading"], weight_min)

    fit = best_fit(learned.shared, there) if is_young and now["basis"] != MEASURED else -1
    if fit < 0:
        return
    weights = learned.shared[fit]
    fits.write_inputs(traces[:, AVERAGE], fit, inputs)
    lift_ppm = fits.lift_ppm(weights, inputs)
    if now["basis"] == NOTHING:
        now["basis"], now["floor"] = BORROWED, OUTDOOR_PPM
        now["lit"] = signs.lit(traces, there, learned.seen_min[0])
        _borrow(weights, lift_ppm, learned.teachers, now)
    elif SET_SIGNS[fit, 0] != WARMTH:
        fits.write_inputs(traces_then, fit, inputs)
        empty_ppm = now["floor"] + weights[EMPTY]
        offset_ppm = reading[PPM] - empty_ppm - fits.lift_ppm(weights, inputs)
        offset_ppm *= math.exp((reading[READ_AT] - minute) / FITTED_FADE_MIN)
        _draw_toward(empty_ppm + lift_ppm + offset_ppm, lift_ppm, learned.sums[fit, fits.USED_MIN], now)
        now["basis"] = ESTIMATED


@compiled
def best_fit(shared: Floats, there: int) -> int:
    """The best fit that has been taught for the signs that are `there`, a bit each, or -1."""
    for fit in range(FITS):
        if there & SET_BITS[fit] == SET_BITS[fit] and not math.isnan(shared[fit, EMPTY]):
            return fit
    return -1


@compiled
def _borrow(weights: Floats, lift_ppm: float, teachers: int, now: Minute) -> None:
    """Estimate a room that has no readings. Its band allows for the fits' misses, and for rooms to differ."""
    level_ppm = weights[EMPTY] + lift_ppm + BAND_PPM
    ratio = math.hypot(math.log1p(weights[MISS] / level_ppm), BETWEEN_ROOMS * max(lift_ppm, 0) / level_ppm)
    ratio *= math.sqrt(1 + 1 / teachers)
    base_ppm = OUTDOOR_PPM - BAND_PPM
    now["co2"] = base_ppm + level_ppm
    now["low"], now["high"] = base_ppm + level_ppm * math.exp(-ratio), base_ppm + level_ppm * math.exp(ratio)


@compiled
def _draw_toward(borrowed_ppm: float, lift_ppm: float, used_min: float, now: Minute) -> None:
    """Move a young room's estimate toward the borrowed one, and widen its band to hold both.

    Its own estimate is soon the better one. So after its first day it is only raised, and only while a room
    that has hardly been used is in use.
    """
    share, gap_ppm = max(1 - now["learned_min"] / DAY_MIN, 0), max(borrowed_ppm, LEAST_PPM) - now["co2"]
    if gap_ppm > 0:
        share = max(share, max(1 - used_min / KNOWN_USE_MIN, 0) * min(lift_ppm / BUSY_PPM, 1))
    shift_ppm = share * gap_ppm
    now["co2"] += shift_ppm
    now["low"] = max(now["low"] + min(shift_ppm, 0), LEAST_PPM)
    now["high"] += max(shift_ppm, 0)
