"""Peer delta: the frozen weights, plus the peers' mean change on the rows that they share with the group."""

import numpy as np

from corrfl_stream.arrays import Weights
from corrfl_stream.learning.rebuild.units import shared_rows
from corrfl_stream.learning.rebuilder import UNITS, OutageSoFar


def peer_delta(outage: OutageSoFar) -> Weights:
    rows = outage.frozen.rows
    total, sharers = np.zeros((len(rows), UNITS), np.float32), np.zeros((len(rows), 1), np.float32)
    for name, peer in outage.peers.items():
        own, theirs = shared_rows(rows, peer.rows)
        total[own] += outage.changes[name].reshape(-1, UNITS)[theirs]
        sharers[own] += 1
    total /= np.maximum(sharers, 1)
    return outage.frozen.weights + total.ravel()


class PeerDelta:
    """The model of an `OutageStart` at a site, which has no autoencoder."""

    def rebuild(self, outage: OutageSoFar) -> Weights:
        return peer_delta(outage)

    def without(self, group: str) -> "PeerDelta":
        return self
