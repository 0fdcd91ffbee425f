"""The probability that CO₂ rises by some distance within 30 minutes.

In units of its spread, the highest rise has nearly one shape in all rooms: a short tail below, and a long one
above. That gives first log odds, which a logistic regression corrects for the room. It learns on several
fixed distances and not on the threshold, so it also learns in a room that never passes it.

The level to be reached is no input. A fan that follows the warnings makes high levels rare, and the
regression would learn from that to stop warning of them.
"""

import math
from typing import NamedTuple

import numpy as np

from corrfl_stream.air.forecast import kalman
from corrfl_stream.air.forecast.inputs import tanh
from corrfl_stream.arrays import Floats
from corrfl_stream.compiled import compiled, inlined

INPUTS = 5
VARIANCE = 0.05
DISTANCES_PPM = (15.0, 40.0, 100.0, 250.0)
LEAST_EXCESS_PPM = 200.0
"""Nobody sets a threshold nearer to the floor than this, so lower levels are not learned from."""
OVERLAP = 6.0
"""Samples are five minutes apart and look 30 ahead, so this many tell about as much as one."""
DECILES = (-1.28, -0.82, -0.53, -0.30, -0.10, 0.10, 0.30, 0.53, 0.82, 1.28)
"""The middle of each tenth of a normal distribution, in units of its ninth decile."""


class Peak(NamedTuple):
    """A forecast of the highest rise."""

    excess_ppm: float
    """The present CO₂ above the floor."""
    median_ppm: float
    spread_ppm: float


def start() -> Floats:
    return kalman.start(np.array([[1.7, 0.0, 0.0, -0.2, 0.0]]), VARIANCE)


@inlined
def _of_rise(odds: Floats, distance_ppm: float, peak: Peak, log_spread: float, inputs: Floats) -> float:
    """The risk of a rise by `distance_ppm`. Leaves the regression's inputs in `inputs`."""
    if distance_ppm <= 0:
        return 1.0
    spreads = (peak.median_ppm - distance_ppm) / peak.spread_ppm
    # The long tail is asinh, written out because that is much faster.
    inputs[0] = min(spreads, 3.0) if spreads > 0 else -math.log(math.sqrt(spreads * spreads + 1) - spreads)
    inputs[1], inputs[2] = tanh(spreads), 1.0
    inputs[3], inputs[4] = math.log((distance_ppm + 20) / 70), log_spread
    return 1 / (1 + math.exp(min(-kalman.predict(odds, 0, inputs), 700.0)))


@compiled
def of_threshold(odds: Floats, below: tuple[float, float, float], peak: Peak, scratch: Floats) -> float:
    """The risk of reaching the threshold. `below` is how far the present CO₂, low and high lie under it."""
    (middle, low, high), inputs, log_spread = below, scratch[:INPUTS], math.log(peak.spread_ppm / 30)
    if low == high:
        return _of_rise(odds, middle, peak, log_spread, inputs)
    total = 0.0
    for decile in DECILES:
        distance_ppm = middle - decile * (middle - high if decile > 0 else low - middle)
        total += _of_rise(odds, distance_ppm, peak, log_spread, inputs)
    return total / len(DECILES)


@compiled
def learn(odds: Floats, peak: Peak, rose_ppm: float, scratch: Floats) -> None:
    """Learn from a forecast and the highest rise that followed it."""
    inputs, gain, log_spread = scratch[:INPUTS], scratch[INPUTS:], math.log(peak.spread_ppm / 30)
    for distance_ppm in DISTANCES_PPM:
        if peak.excess_ppm + distance_ppm >= LEAST_EXCESS_PPM:
            risk = _of_rise(odds, distance_ppm, peak, log_spread, inputs)
            variance = max(risk * (1 - risk), 1e-4)
            kalman.observe(odds, inputs, OVERLAP / variance, VARIANCE, gain)
            kalman.correct(odds, 0, ((rose_ppm >= distance_ppm) - risk) / variance, gain)
