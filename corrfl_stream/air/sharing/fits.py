"""Ridge regressions from the signs of use to the rise in CO₂, one for each set of signs.

Rooms have different sensors. So a room fits every set that it has, and another takes the fit for its own set.

A *table* of weights is (FITS, COLUMNS), with NaN for a fit that is not known. A row has the weight of each of
its signs' traces, and zeros up to EMPTY; the rise of an empty room; and the fit's usual miss.
"""

import math
from collections.abc import Iterable

import numpy as np

from corrfl_schemas.sensing import DAY_MIN
from corrfl_schemas.sharing import MAX_RISE_PPM, Fit
from corrfl_stream.air.estimate.estimator import HALF_LIFE_MIN
from corrfl_stream.air.estimate.regression import TRACES, explained, solve, triangle_places
from corrfl_stream.air.sharing.signs import LIGHT, PRESENCE, SIGNS, SOUND, WARMTH
from corrfl_stream.arrays import Floats
from corrfl_stream.compiled import compiled

SETS = (
    (PRESENCE, LIGHT, SOUND),
    (PRESENCE, LIGHT),
    (PRESENCE, SOUND),
    (PRESENCE,),
    (LIGHT, SOUND),
    (LIGHT,),
    (SOUND,),
    (WARMTH,),
)
"""The best comes first. Warmth follows the sun and the heating more than people, so it comes last."""
FITS = len(SETS)
SET_BITS = np.array([sum(1 << sign for sign in signs) for signs in SETS])
SET_SIGNS = np.array([(*signs, -1, -1)[:3] for signs in SETS])
EMPTY, MISS = 3 * TRACES, 3 * TRACES + 1
COLUMNS = MISS + 1
_PLACES = triangle_places(COLUMNS)
SUMS = COLUMNS * (COLUMNS + 1) // 2
"""The lower triangle of the products of a fit's inputs, a constant and CO₂."""
USED_MIN = int(_PLACES[EMPTY, 0])
"""Among the sums, the first sign times the constant: for how long the room has been seen in use."""

PENALTY = 0.1
"""It is strong, since the four traces are much alike, and rooms should split a weight among them alike."""
LEAST_USE_MIN = 15.0
"""A sign must have varied about as much as this long a visit makes it. An unused room teaches nothing."""
OUTVOTING = 3
"""With this many teachers, the median lies among the others whatever one of them sends."""
_NAMES = [[SIGNS[sign] for sign in signs] for signs in SETS]
_ROWS = {frozenset(names): row for row, names in enumerate(_NAMES)}


def no_weights() -> Floats:
    return np.full((FITS, COLUMNS), np.nan)


@compiled
def write_inputs(traces: Floats, fit: int, inputs: Floats) -> None:
    """Fill `inputs` with the fit's rows of the (SIGNS, TRACES) `traces`, and then with the constant."""
    for place in range(3):
        sign = SET_SIGNS[fit, place]
        for k in range(TRACES):
            inputs[place * TRACES + k] = traces[sign, k] if sign >= 0 else 0.0
    inputs[EMPTY] = 1.0


@compiled
def learn(sums: Floats, inputs: Floats, ppm: float, weight_min: float) -> None:
    """Add a sample to one fit's sums, which fade as the estimator's do."""
    inputs[MISS], kept, place = ppm, 0.5 ** (weight_min / HALF_LIFE_MIN), 0
    for i in range(COLUMNS):
        for j in range(i + 1):
            sums[place] = kept * sums[place] + weight_min * inputs[i] * inputs[j]
            place += 1


@compiled
def lift_ppm(weights: Floats, inputs: Floats) -> float:
    """What the signs add to the rise of an empty room."""
    total = 0.0
    for i in range(EMPTY):
        total += weights[i] * inputs[i]
    return min(max(total, -weights[EMPTY]), MAX_RISE_PPM)


def solve_tables(sums: Floats, floors_ppm: Floats) -> Floats:
    """Solve a table from each of a stack of (FITS, SUMS), with the room's floor at that time.

    A fit takes a day of readings, so that no single one shows in it.
    """
    tables = np.full((len(sums), FITS, COLUMNS), np.nan)
    stacked, fits = np.nonzero(sums[..., _PLACES[EMPTY, EMPTY]] >= DAY_MIN)
    products = sums[stacked, fits].take(_PLACES, axis=1)
    minutes = products[:, EMPTY, EMPTY, None].copy()
    products /= minutes[..., None]
    variances = products.diagonal(axis1=1, axis2=2)[:, :EMPTY] - products[:, EMPTY, :EMPTY] ** 2
    varied = ((variances[:, ::TRACES] * minutes >= LEAST_USE_MIN) | (SET_SIGNS[fits] < 0)).all(axis=1)
    if varied.any():
        stacked, fits, products = stacked[varied], fits[varied], products[varied]
        gram, target = products[:, :MISS, :MISS], products[:, MISS, :MISS]
        penalties = np.zeros(target.shape)
        penalties[:, :EMPTY] = PENALTY * variances[varied] + 1e-6
        weights = solve(gram, penalties, target, EMPTY)
        unexplained = products[:, MISS, MISS] - explained(gram, target, weights)
        weights[:, EMPTY] -= floors_ppm[stacked]
        tables[stacked, fits] = np.column_stack((weights, np.sqrt(unexplained.clip(0))))
    return tables.clip(0, MAX_RISE_PPM)


def merge(tables: Floats) -> Floats:
    """Merge rooms' tables into one, which no single room can move far.

    Rooms split the same total differently among a sign's traces, and the median of each weight would lose
    much of it. So the median is taken of their running totals, from the quickest trace to the slowest.
    """
    merged, taught = no_weights(), ~np.isnan(tables[:, :, EMPTY])
    teachers = taught.sum(axis=0)
    for fit, signs in enumerate(SETS):
        # A fit that few rooms teach must not take the place of one with fewer signs that more rooms teach.
        rivals = max(teachers[other] for other, fewer in enumerate(SETS) if set(fewer) <= set(signs))
        if teachers[fit] < max(1, min(rivals, OUTVOTING)):
            continue
        rows = tables[taught[:, fit], fit]
        totals = rows[:, :EMPTY].reshape(len(rows), -1, TRACES).cumsum(axis=2).clip(max=MAX_RISE_PPM)
        merged[fit, :EMPTY] = np.diff(np.median(totals, axis=0), prepend=0).ravel()
        merged[fit, EMPTY:] = np.median(rows[:, EMPTY:], axis=0)
    return merged


def to_fits(table: Floats) -> tuple[Fit, ...]:
    """A table as the fits of a message, in whole ppm."""
    return tuple(
        Fit.model_validate(
            {
                "weights_ppm": {name: row[place * TRACES :][:TRACES] for place, name in enumerate(names)},
                "empty_ppm": row[EMPTY],
                "miss_ppm": row[MISS],
            }
        )
        for names, row in zip(_NAMES, table.round().tolist(), strict=True)
        if not math.isnan(row[EMPTY])
    )


def to_table(fits: Iterable[Fit]) -> Floats:
    """The table for the fits of a message. One for an unknown set of signs is left out."""
    table = no_weights()
    for fit in fits:
        by_name = {str(name): weights for name, weights in fit.weights_ppm.items()}
        if (row := _ROWS.get(frozenset(by_name))) is not None:
            weights = [weight for name in _NAMES[row] for weight in by_name[name]]
            table[row] = [*weights, *[0] * (EMPTY - len(weights)), fit.empty_ppm, fit.miss_ppm]
    return table
