"""The node's features and network on a fixed table of rows, for experiments that pass over data many times.

A row is its inputs, then the target, then the base and unit in ppm that turn an output into a forecast.
"""

from collections.abc import Callable

import numpy as np
from numba import njit

from corrfl_stream.learning.arrays import Floats, Ints, Weights
from corrfl_stream.learning.forecast import features, scaling
from corrfl_stream.learning.forecast.features import AIR_PPM, BASE_PPM, HIDDEN, PAPER, UNIT_PPM
from corrfl_stream.learning.forecast.network import CHECKSUM, add_gradient, descend
from corrfl_stream.learning.recipe import BATCH

TARGET, BASE, UNIT = -3, -2, -1


def mae_ppm(weights: Weights, rows: Weights, paper: bool) -> float:
    layers = weights.reshape(-1, HIDDEN)
    outputs = np.maximum(rows[:, :TARGET] @ layers[:-1], 0) @ layers[-1]
    forecasts = np.clip(rows[:, BASE] + outputs * rows[:, UNIT], 0 if paper else AIR_PPM[0], AIR_PPM[1])
    return float(np.abs(forecasts - rows[:, BASE] - rows[:, TARGET] * rows[:, UNIT]).mean(dtype=np.float64))


def _compile(checksum: int) -> tuple[Callable[..., None], Callable[..., None]]:
    @njit(cache=True, error_model="numpy")
    def tabulate(
        values: Floats, labels: Floats, targets: Floats, row_of: Ints, state: features.State, rows: Weights
    ) -> None:
        """Pass through every minute in order, and fill the row `row_of` it, where that is not −1.

        The paper's inputs are left unscaled.
        """
        _ = checksum
        status, moments = state[0], state[4]
        inputs = np.empty(rows.shape[1] + TARGET, np.float32)
        for minute in range(len(labels)):
            features.step(minute, values[minute], labels[minute], state, inputs)
            if row_of[minute] >= 0:
                row = rows[row_of[minute]]
                for c in range(len(inputs)):
                    row[c] = moments[scaling.VALUE, c] if status[PAPER] > 0 else inputs[c]
                row[TARGET] = (targets[minute] - status[BASE_PPM]) / status[UNIT_PPM]
                row[BASE], row[UNIT] = status[BASE_PPM], status[UNIT_PPM]

    @njit(cache=True, error_model="numpy")
    def train(
        weights: Weights, adam: Weights, rows: Weights, done: int, mdf: int, paper: bool, sums: Weights
    ) -> None:
        """Train in place on the rows in order, `done` batches into the node's life.

        At each dispatch the weights are added to the next row of `sums`.
        """
        _ = checksum
        layers = weights.reshape(-1, HIDDEN)
        gradient = np.zeros(len(weights), np.float32)
        layer_gradient = gradient.reshape(-1, HIDDEN)
        slopes = np.empty((BATCH, HIDDEN), np.float32)
        for b in range(len(rows) // BATCH):
            batches = done + b + 1
            add_gradient(layers, rows[b * BATCH : (b + 1) * BATCH], paper, slopes, layer_gradient)
            descend(weights, gradient, adam, batches, paper)
            if batches % mdf == 0:
                total = sums[batches // mdf - done // mdf - 1]
                for i in range(len(weights)):
                    total[i] += weights[i]

    return tabulate, train


tabulate, train = _compile(CHECKSUM)
