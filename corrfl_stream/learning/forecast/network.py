"""The node's network, inputs → 16 → 1 with no biases, and its training, compiled by numba.

`layers` is always (columns + 1, 16): a row for each input, then the output layer.
"""

import math
import sys
import zlib
from collections.abc import Callable
from inspect import getmembers, isfunction
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit
from numba.extending import register_jitable

from corrfl_stream.learning.arrays import Floats, Ints, Weights
from corrfl_stream.learning.forecast import features, past_median, scaling
from corrfl_stream.learning.forecast.features import (
    BASE_PPM,
    HEARD_AT,
    HIDDEN,
    NEWEST,
    NEWEST_AT,
    PAPER,
    UNIT_PPM,
)
from corrfl_stream.learning.recipe import BATCH

HUBER_DELTA = 0.05
PAPER_RATE, PAPER_BETA1 = 5e-3, 0.9
BETA2, EPSILON = 0.999, 1e-8
ZERO = np.float32(0)
TINY = np.float32(1e-30)

# Entries of `counters`.
BATCHES, FILLED, UNBROKEN_SINCE = range(3)

Function = TypeVar("Function")

# Nothing here allocates, so numba need not count references to arrays, which would cost more than the sums.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "forceinline": True}
PLAIN_MODULES = (features, past_median, scaling)
for _module in PLAIN_MODULES:
    for _, _function in getmembers(_module, isfunction):
        register_jitable(**OPTIONS)(_function)


def inlined(function: Function) -> Function:
    return cast(Function, njit(**OPTIONS)(function))


@inlined
def learning_rate(batches: int) -> float:
    """The default's: high while the node knows nothing, then low, but never so low that it stops adapting."""
    return 5e-4 + 8e-3 / (1 + batches / 100)


@inlined
def add_rows(total: Weights, factors: Weights, rows: Weights) -> None:
    """total += factors @ rows, four rows at a time: for rows this short, looping costs more than adding."""
    fours = len(factors) // 4 * 4
    for i in range(0, fours, 4):
        a, b, c, d = factors[i], factors[i + 1], factors[i + 2], factors[i + 3]
        for j in range(len(total)):
            total[j] += (a * rows[i, j] + b * rows[i + 1, j]) + (c * rows[i + 2, j] + d * rows[i + 3, j])
    for i in range(fours, len(factors)):
        a = factors[i]
        for j in range(len(total)):
            total[j] += a * rows[i, j]


@inlined
def forward(layers: Weights, inputs: Weights, hidden: Weights) -> float:
    """The output before any last activation. Leaves the hidden units in `hidden`."""
    last = len(layers) - 1
    for j in range(len(hidden)):
        hidden[j] = 0
    add_rows(hidden, inputs[:last], layers)
    output = ZERO
    for j in range(len(hidden)):
        hidden[j] = max(hidden[j], ZERO)
        output += hidden[j] * layers[last, j]
    return float(output)


@inlined
def add_gradient(layers: Weights, batch: Weights, paper: bool, slopes: Weights, gradient: Weights) -> None:
    """Add the gradient of the batch's mean loss. A sample is its inputs, then its target.

    `slopes` (BATCH, 16) is room for the loss's slope at each hidden unit.
    """
    last = len(layers) - 1
    for b in range(BATCH):
        hidden = slopes[b]
        output = forward(layers, batch[b], hidden)
        if paper:
            slope = 2 * (output - batch[b, last]) if output > 0 else 0.0
        else:
            slope = min(max(output - batch[b, last], -HUBER_DELTA), HUBER_DELTA)
        share = np.float32(slope / BATCH)
        for j in range(len(hidden)):
            gradient[last, j] += share * hidden[j]
            hidden[j] = share * layers[last, j] if hidden[j] > 0 else ZERO
    for i in range(last):
        add_rows(gradient[i], batch[:BATCH, i], slopes)


@inlined
def descend(weights: Weights, gradient: Weights, adam: Weights, batches: int, paper: bool) -> None:
    """Adam's step on flat arrays, for the `batches`th batch. It clears the gradient.

    The default has no momentum: consecutive batches are alike, so momentum pushes on after the error is gone.
    """
    beta1 = PAPER_BETA1 if paper else 0.0
    rate = np.float32((PAPER_RATE if paper else learning_rate(batches)) / (1 - beta1**batches))
    unbias = np.float32(1 / math.sqrt(1 - BETA2**batches))
    for i in range(len(weights)):
        mean = np.float32(beta1) * adam[0, i] + np.float32(1 - beta1) * gradient[i]
        square = adam[1, i] + np.float32(1 - BETA2) * (gradient[i] * gradient[i] - adam[1, i])
        # An idle weight's moments would decay into subnormal numbers, on which processors crawl.
        adam[0, i] = mean if abs(mean) > TINY else ZERO
        adam[1, i] = max(square, TINY)
        weights[i] -= rate * mean / (np.sqrt(square) * unbias + np.float32(EPSILON))
        gradient[i] = 0


def _compile(checksum: int) -> Callable[..., None]:
    @njit(cache=True, error_model="numpy")
    def run(
        start: int,
        values: Floats,
        labels: Floats,
        rivals: Weights,
        state: features.State,
        weights: Weights,
        adam: Weights,
        samples: Weights,
        counters: Ints,
        results: Floats,
        ages: Ints,
    ) -> None:
        # numba's cache watches this file and the closure, but not the other files that are compiled in.
        _ = checksum
        status, signals = state[0], state[1]
        layers = weights.reshape(-1, HIDDEN)
        results[:] = np.nan
        last = len(layers) - 1
        rival_layers = rivals.reshape(len(rivals), last + 1, HIDDEN)
        gradient = np.zeros(len(weights), np.float32)
        layer_gradient = gradient.reshape(-1, HIDDEN)
        inputs, slopes = np.empty(last, np.float32), np.empty((BATCH, HIDDEN), np.float32)
        hidden = slopes[0]
        horizon, paper = len(samples) - BATCH, status[PAPER] > 0
        for t in range(len(labels)):
            minute = start + t
            if not features.is_fresh(minute - 1, status, signals):
                counters[UNBROKEN_SINCE] = minute
            fresh = features.step(minute, values[t], labels[t], state, inputs)
            results[1, t] = signals[-1, NEWEST]
            ages[t] = min(minute - min(status[HEARD_AT], signals[-1, NEWEST_AT]), 2**31 - 1)
            if not fresh:
                continue

            # This slot holds the sample of one horizon ago: its inputs, base and unit.
            slot = BATCH + minute % horizon
            if signals[-1, NEWEST_AT] == minute and minute - horizon >= counters[UNBROKEN_SINCE]:
                for i in range(last):
                    samples[counters[FILLED], i] = samples[slot, i]
                samples[counters[FILLED], last] = (labels[t] - samples[slot, last]) / samples[slot, last + 1]
                counters[FILLED] = (counters[FILLED] + 1) % BATCH
                if counters[FILLED] == 0:
                    counters[BATCHES] += 1
                    add_gradient(layers, samples, paper, slopes, layer_gradient)
                    descend(weights, gradient, adam, counters[BATCHES], paper)
            for i in range(last):
                samples[slot, i] = inputs[i]
            samples[slot, last], samples[slot, last + 1] = status[BASE_PPM], status[UNIT_PPM]

            results[0, t] = features.to_ppm(forward(layers, inputs, hidden), status)
            for k in range(len(rivals)):
                results[2 + k, t] = features.to_ppm(forward(rival_layers[k], inputs, hidden), status)

    return run


CHECKSUM = zlib.crc32(
    b"".join(Path(str(m.__file__)).read_bytes() for m in (*PLAIN_MODULES, sys.modules[__name__]))
)
run = _compile(CHECKSUM)
