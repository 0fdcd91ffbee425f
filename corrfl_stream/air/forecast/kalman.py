"""Linear regression by a Kalman filter, for several outputs that share their inputs.

A regression of n inputs is one array, (n + outputs, n): the covariance of the weights, then each output's
weights. The outputs share the covariance, which makes four of them cost little more than one.
"""

import numpy as np

from corrfl_stream.arrays import Floats
from corrfl_stream.compiled import compiled, inlined

DRIFT = 1e-5
"""The share of its first uncertainty that a weight regains with each sample, so that learning never stops."""


def start(weights: Floats, variance: float) -> Floats:
    """A regression from its first (outputs, n) weights, and the variance of each."""
    return np.vstack([variance * np.eye(weights.shape[1]), weights])


@inlined
def predict(regression: Floats, output: int, inputs: Floats) -> float:
    total = 0.0
    for i in range(len(inputs)):
        total += regression[len(inputs) + output, i] * inputs[i]
    return total


@compiled
def observe(regression: Floats, inputs: Floats, noise: float, variance: float, gain: Floats) -> None:
    """Take in a sample whose error has the variance `noise`. Leaves the Kalman gain for `correct`."""
    n, total = len(inputs), noise
    for i in range(n):
        gain[i] = 0.0
    for i in range(n):
        for j in range(n):
            gain[j] += regression[i, j] * inputs[i]
    for i in range(n):
        total += gain[i] * inputs[i]
    share = 1 / total
    for i in range(n):
        for j in range(n):
            # In this order both halves round alike, and the covariance stays symmetric.
            regression[i, j] -= gain[i] * gain[j] * share
        regression[i, i] += DRIFT * (variance - regression[i, i])
    for i in range(n):
        gain[i] *= share


@compiled
def correct(regression: Floats, output: int, error: float, gain: Floats) -> None:
    n = regression.shape[1]
    for i in range(n):
        regression[n + output, i] += gain[i] * error
