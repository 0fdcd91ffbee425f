"""The probability that CO₂ rises by some distance within 30 minutes.

In units of its spread, the highest rise has nearly one shape in all rooms: a short tail below, and a long one
above. That gives first log odds, which a logistic regression corrects for the room. It learns on a ladder of
distances and not on the threshold, so it also learns in a room that never passes it.

The level to be reached is no input. A fan that follows the warnings makes high levels rare, and the
regression would learn from that to stop warning of them.
"""

import math

import numpy as np

from corrfl_stream.air.forecast import regression
from corrfl_stream.arrays import Floats
from corrfl_stream.compiled import compiled

INPUTS = 5
VARIANCE = 0.05
LADDER_PPM = (15.0, 40.0, 100.0, 250.0)
LEAST_EXCESS_PPM = 200.0
"""Nobody sets a threshold nearer to the floor than this, so lower rungs are not learned from."""
OVERLAP = 6.0
"""Samples are five minutes apart and look 30 ahead, so this many tell about as much as one."""
DECILES = (-1.28, -0.82, -0.53, -0.30, -0.10, 0.10, 0.30, 0.53, 0.82, 1.28)
"""The middle of each tenth of a normal distribution, in units of its ninth decile."""

Peak = tuple[float, float, float]
"""A forecast of the highest rise, in ppm: the present excess over the floor, the median and the spread."""


def start() -> Floats:
    return regression.start(np.array([[1.7, 0.0, 0.0, -0.2, 0.0]]), VARIANCE)


@compiled
def of_rise(odds: Floats, distance_ppm: float, peak: Peak, inputs: Floats) -> float:
    """Leaves the regression's inputs in `inputs`."""
    if distance_ppm <= 0:
        return 1.0
    _, median_ppm, spread_ppm = peak
    spreads = (median_ppm - distance_ppm) / spread_ppm
    inputs[0] = min(spreads, 3.0) if spreads > 0 else math.asinh(spreads)
    inputs[1], inputs[2] = math.tanh(spreads), 1.0
    inputs[3], inputs[4] = math.log((distance_ppm + 20) / 70), math.log(spread_ppm / 30)
    return 1 / (1 + math.exp(-regression.predict(odds, 0, inputs)))


@compiled
def of_threshold(odds: Floats, below: tuple[float, float, float], peak: Peak, scratch: Floats) -> float:
    """`below` is how far the present CO₂, its low and its high lie under the threshold."""
    (middle, low, high), inputs = below, scratch[:INPUTS]
    if low == high:
        return of_rise(odds, middle, peak, inputs)
    total = 0.0
    for decile in DECILES:
        total += of_rise(
            odds, middle - decile * (middle - high if decile > 0 else low - middle), peak, inputs
        )
    return total / len(DECILES)


@compiled
def learn(odds: Floats, peak: Peak, rose_ppm: float, scratch: Floats) -> None:
    inputs, gain = scratch[:INPUTS], scratch[INPUTS:]
    for distance_ppm in LADDER_PPM:
        if peak[0] + distance_ppm >= LEAST_EXCESS_PPM:
            risk = of_rise(odds, distance_ppm, peak, inputs)
            variance = max(risk * (1 - risk), 1e-4)
            regression.observe(odds, inputs, OVERLAP / variance, VARIANCE, gain)
            regression.correct(odds, 0, ((rose_ppm >= distance_ppm) - risk) / variance, gain)
