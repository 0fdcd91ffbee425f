"""The attacker's classifier, gradient-boosted trees, and its score."""

import numpy as np
import pandas as pd

TREES, DEPTH, BINS, RATE = 80, 3, 32, 0.1
PENALTY, LEAST_LEAF = 5.0, 5


def predict(known, truth, unknown):
    """The log-odds for the rows `unknown`, having learned from the rows `known`."""
    columns = zip(known.T, np.vstack([known, unknown]).T, strict=True)
    cuts = np.linspace(0, 1, BINS + 1)[1:-1]
    binned = np.column_stack([np.searchsorted(np.quantile(own, cuts), both) for own, both in columns])
    odds, count = np.zeros(len(binned)), len(known)
    for _ in range(TREES):
        chance = 1 / (1 + np.exp(-odds[:count]))
        sums = np.array([truth - chance, chance * (1 - chance), np.ones(count)])
        leaves = [np.arange(len(binned))]
        for _ in range(DEPTH):
            leaves = [part for rows in leaves for part in _split(binned, sums, rows)]
        for rows in leaves:
            slope, curve, _ = sums[:, rows[rows < count]].sum(axis=1)
            odds[rows] += RATE * slope / (curve + PENALTY)
    return odds[count:]


def _split(binned, sums, rows):
    """At the cut that gains most, if any does. `sums` has each known row's gradient, curvature and a 1."""
    known, width = rows[rows < sums.shape[1]], binned.shape[1]
    cells = (binned[known] + BINS * np.arange(width)).ravel()
    histograms = [np.bincount(cells, values[known].repeat(width), BINS * width) for values in sums]
    left = np.reshape(histograms, (3, width, BINS)).cumsum(axis=2)
    whole = left[:, :, -1:]
    right = whole - left
    gain = sum(
        sign * part[0] ** 2 / (part[1] + PENALTY) for sign, part in ((1, left), (1, right), (-1, whole))
    )
    gain[np.minimum(left[2], right[2]) < LEAST_LEAF] = 0
    column, cut = np.unravel_index(gain.argmax(), gain.shape)
    goes_left = binned[rows, column] <= cut
    return [rows[goes_left], rows[~goes_left]] if gain[column, cut] > 0 else [rows]


def area_under_curve(scores, truth):
    """The chance that a span in use scores above one that is not. Ties count half."""
    used = truth.sum()
    return (pd.Series(scores).rank()[truth].sum() - used * (used + 1) / 2) / (used * (len(truth) - used))
