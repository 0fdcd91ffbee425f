"""Comparing the hidden units of different groups.

All groups start with the same units, but over days each puts them to its own uses. What the units do together
stays alike, and so do units that have similar weights, whatever their places.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from corrfl_stream.arrays import Weights
from corrfl_stream.learning.rebuilder import UNITS, View

SHARPNESS = 20.0
"""A peer's unit whose cosine is lower by a twentieth gets 1/e of the weight."""


@lru_cache(maxsize=4096)
def shared_rows(own: tuple[str, ...], other: tuple[str, ...]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The indices in `own`, and in `other`, of the names that both have."""
    _, in_own, in_other = np.intersect1d(own, other, return_indices=True)
    return in_own, in_other


def matched(change: Weights, peer: View, own: View) -> Weights:
    """Map a peer's change onto the units of `own`. Each takes a mean of the peer's units that resemble it."""
    in_own, in_peer = shared_rows(own.rows, peer.rows)
    if len(in_own) < 2:
        return change
    ours, theirs = own.weights.reshape(-1, UNITS), peer.weights.reshape(-1, UNITS)
    cosines = _directions(theirs[in_peer]).T @ _directions(ours[in_own])
    same_side = np.sign(np.outer(theirs[-1], ours[-1]))
    likeness = np.exp(SHARPNESS * (cosines + same_side - 2))
    moved: Weights = change.reshape(-1, UNITS) @ (likeness / likeness.sum(0))
    return moved.ravel()


def pooled(change: Weights, weights: Weights) -> Weights:
    """(2, rows): the change of the units that raise the forecast, and of those that lower it.

    Each unit counts by its output weight in `weights`.
    """
    votes = np.maximum(np.array([weights[-UNITS:], -weights[-UNITS:]]), 0)
    pools: Weights = votes @ change.reshape(-1, UNITS).T / (votes.sum(1, keepdims=True) + 1e-9)
    return pools


def _directions(units: Weights) -> Weights:
    scaled: Weights = units / (np.sqrt((units * units).sum(0)) + 1e-9)
    return scaled
