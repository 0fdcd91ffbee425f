"""The node's network, inputs → 16 → 1 with no biases, and its training, compiled by numba.

`layers` is always (columns + 1, 16): a row for each input, then the output layer.
"""

import math
import zlib
from collections.abc import Callable
from inspect import getmembers, getsource, isfunction

import numpy as np
from numba import njit
from numba.extending import register_jitable

from corrfl_stream.learning import features
from corrfl_stream.learning.arrays import Floats, Ints, Weights
from corrfl_stream.learning.features import BASE_PPM, HEARD_AT, HIDDEN, NEWEST, NEWEST_AT, PAPER, UNIT_PPM
from corrfl_stream.learning.recipe import BATCH

LEARNING_RATE = 3e-3
PAPER_LEARNING_RATE = 5e-3
HUBER_DELTA = 0.1
BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8
ZERO = np.float32(0)

# Entries of `counters`.
BATCHES, FILLED, UNBROKEN_SINCE = range(3)

for _, _function in getmembers(features, isfunction):
    register_jitable(error_model="numpy")(_function)


@njit(cache=True, error_model="numpy")
def forward(layers: Weights, inputs: Weights, hidden: Weights) -> float:
    """The output before any last activation. Leaves the hidden units in `hidden`."""
    last = len(layers) - 1
    hidden[:] = 0
    for i in range(last):
        x = inputs[i]
        for j in range(len(hidden)):
            hidden[j] += x * layers[i, j]
    output = ZERO
    for j in range(len(hidden)):
        hidden[j] = max(hidden[j], ZERO)
        output += hidden[j] * layers[last, j]
    return float(output)


@njit(cache=True, error_model="numpy")
def train(layers: Weights, adam: Weights, batch: Weights, number: int, paper: bool, work: Weights) -> None:
    """One step of Adam, the `number`th, on `batch` (samples, columns + 1), whose last column is the target."""
    last = len(layers) - 1
    hidden = work[last + 1]
    work[:] = 0
    for sample in batch:
        output = forward(layers, sample, hidden)
        if paper:
            slope = 2 * (output - sample[last]) if output > 0 else 0.0
        else:
            slope = min(max(output - sample[last], -HUBER_DELTA), HUBER_DELTA)
        share = np.float32(slope / len(batch))
        for j in range(len(hidden)):
            work[last, j] += share * hidden[j]
            hidden[j] = share * layers[last, j] if hidden[j] > 0 else ZERO
        for i in range(last):
            x = sample[i]
            for j in range(len(hidden)):
                work[i, j] += x * hidden[j]
    rate = np.float32((PAPER_LEARNING_RATE if paper else LEARNING_RATE) / (1 - BETA1**number))
    unbias = np.float32(1 / math.sqrt(1 - BETA2**number))
    for i in range(last + 1):
        for j in range(len(hidden)):
            gradient = work[i, j]
            mean = adam[0, i, j] + np.float32(1 - BETA1) * (gradient - adam[0, i, j])
            square = adam[1, i, j] + np.float32(1 - BETA2) * (gradient * gradient - adam[1, i, j])
            adam[0, i, j], adam[1, i, j] = mean, square
            layers[i, j] -= rate * mean / (np.sqrt(square) * unbias + np.float32(EPSILON))


def _compile(features_checksum: int) -> Callable[..., None]:
    @njit(cache=True, error_model="numpy")
    def run(
        start: int,
        values: Floats,
        labels: Floats,
        rivals: Weights,
        status: Floats,
        signals: Floats,
        history: Floats,
        moments: Floats,
        weights: Weights,
        adam: Weights,
        samples: Weights,
        counters: Ints,
        results: Floats,
        ages: Ints,
    ) -> None:
        # numba's cache watches this file and the closure, but not the file whose functions are compiled in.
        _ = features_checksum
        layers = weights.reshape(-1, HIDDEN)
        last = len(layers) - 1
        work = np.empty((last + 2, HIDDEN), np.float32)
        inputs = np.empty(last, np.float32)
        horizon = len(samples) - BATCH
        for t in range(len(labels)):
            minute = start + t
            # A break can also lie wholly in minutes that the caller skipped.
            if (
                minute - 1 - status[HEARD_AT] > signals[0, features.CARRY]
                or minute - 1 - signals[-1, NEWEST_AT] > signals[-1, features.CARRY]
            ):
                counters[UNBROKEN_SINCE] = minute
            ready = features.step(minute, values[t], labels[t], status, signals, history, moments, inputs)
            results[1, t] = signals[-1, NEWEST]
            ages[t] = min(minute - min(status[HEARD_AT], signals[-1, NEWEST_AT]), 2**31 - 1)
            if not ready:
                continue
            waiting = samples[BATCH + minute % horizon]
            if signals[-1, NEWEST_AT] == minute and minute - horizon >= counters[UNBROKEN_SINCE]:
                sample = samples[counters[FILLED]]
                for i in range(last):
                    sample[i] = waiting[i]
                sample[last] = (labels[t] - waiting[last]) / waiting[last + 1]
                counters[FILLED] += 1
                if counters[FILLED] == BATCH:
                    counters[FILLED] = 0
                    counters[BATCHES] += 1
                    train(layers, adam, samples[:BATCH], counters[BATCHES], status[PAPER] > 0, work)
            for i in range(last):
                waiting[i] = inputs[i]
            waiting[last], waiting[last + 1] = status[BASE_PPM], status[UNIT_PPM]
            results[0, t] = features.to_ppm(forward(layers, inputs, work[0]), status)
            for k in range(len(rivals)):
                output = forward(rivals[k].reshape(-1, HIDDEN), inputs, work[0])
                results[2 + k, t] = features.to_ppm(output, status)

    return run  # type: ignore[no-any-return]


run = _compile(zlib.crc32(getsource(features).encode()))
