"""Ridge regressions from the signs of use to the rise in CO₂, one for each set of signs.

Rooms have different sensors. So a room fits every set that it has, and another takes the fit for its own set.

A *table* of weights is (FITS, COLUMNS), with NaN for a fit that is not known. A row has the weight of each of
its signs' leaky integrals, and zeros up to EMPTY; the rise of an empty room; and the fit's usual miss.
"""

import math

import numpy as np

from corrfl_stream.air.estimate.estimator import HALF_LIFE_MIN
from corrfl_stream.air.estimate.regression import TRACES, solve
from corrfl_stream.air.sharing.signs import LIGHT, PRESENCE, SOUND, WARMTH
from corrfl_stream.arrays import Floats
from corrfl_stream.compiled import compiled
from corrfl_stream.local_week import DAY_MIN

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
"""The best first. Warmth follows the sun and the heating more than people, so it is a last resort."""
FITS = len(SETS)
SET_BITS = np.array([sum(1 << sign for sign in signs) for signs in SETS])
SET_SIGNS = np.array([(*signs, -1, -1)[:3] for signs in SETS])
EMPTY, MISS = 3 * TRACES, 3 * TRACES + 1
COLUMNS = MISS + 1
_LOWER = np.tril_indices(COLUMNS)
SUMS = len(_LOWER[0])
"""The lower triangle of the products of a fit's inputs, a constant and CO₂."""
USED_MIN = EMPTY * (EMPTY + 1) // 2
"""Among the sums, the first sign times the constant: for how long the room has been seen in use."""

PENALTY = 0.1
"""Strong, since the four integrals are much alike, and rooms should split a weight among them alike."""
LEAST_USE_MIN = 15.0
"""A sign must have varied about as much as this long a visit makes it. An unused room teaches nothing."""
MOST_PPM = 2000.0


def no_weights() -> Floats:
    return np.full((FITS, COLUMNS), np.nan)


@compiled
def write_inputs(traces: Floats, fit: int, inputs: Floats) -> None:
    """`traces` is (SIGNS, TRACES). It fills `inputs` up to and with EMPTY."""
    for place in range(3):
        sign = SET_SIGNS[fit, place]
        for k in range(TRACES):
            inputs[place * TRACES + k] = traces[sign, k] if sign >= 0 else 0.0
    inputs[EMPTY] = 1.0


@compiled
def learn(sums: Floats, inputs: Floats, ppm: float, weight_min: float) -> None:
    """Into one fit's sums, which fade as the estimator's do."""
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
    return min(max(total, -weights[EMPTY]), MOST_PPM)


def solve_table(sums: Floats, floor_ppm: float) -> Floats:
    """From (FITS, SUMS). A fit takes a day of readings, so that no single one shows in it."""
    table, products = no_weights(), np.empty((COLUMNS, COLUMNS))
    for fit, signs in enumerate(SETS):
        products[_LOWER] = products[_LOWER[::-1]] = sums[fit]
        if (minutes := products[EMPTY, EMPTY]) < DAY_MIN:
            continue
        count = len(signs) * TRACES
        columns = [*range(count), EMPTY]
        gram, target = products[np.ix_(columns, columns)] / minutes, products[MISS, columns] / minutes
        variances = (gram.diagonal() - gram[-1] ** 2)[:count]
        if (variances[::TRACES] * minutes < LEAST_USE_MIN).any():
            continue
        weights = solve(gram + np.diag([*(PENALTY * variances + 1e-6), 0]), target, count)
        unexplained = products[MISS, MISS] / minutes - weights @ (2 * target - gram @ weights)
        table[fit] = 0
        table[fit, :count] = weights[:count]
        table[fit, EMPTY:] = weights[-1] - floor_ppm, math.sqrt(max(unexplained, 0))
    return table.clip(0, MOST_PPM)
