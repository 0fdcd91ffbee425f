"""Peer delta: the frozen weights, plus the peers' mean change on the rows that they share with the group."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from corrfl_stream.learning.arrays import Weights
from corrfl_stream.learning.rebuilder import UNITS, Observation, Outage


@lru_cache(maxsize=4096)
def shared_rows(own: tuple[str, ...], other: tuple[str, ...]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Where the names that both have stand in each."""
    _, in_own, in_other = np.intersect1d(own, other, return_indices=True)
    return in_own, in_other


@dataclass
class PeerDelta:
    def observe(self, observation: Observation) -> None:
        """It has nothing to learn."""

    def rebuild(self, outage: Outage) -> Weights:
        rows = outage.frozen.rows
        total, sharers = np.zeros((len(rows), UNITS), np.float32), np.zeros((len(rows), 1), np.float32)
        for name, peer in outage.peers.items():
            own, theirs = shared_rows(rows, peer.rows)
            total[own] += outage.changes[name].reshape(-1, UNITS)[theirs]
            sharers[own] += 1
        return outage.frozen.weights + (total / np.maximum(sharers, 1)).ravel()
