"""Many rooms' weights as one table, which no single room can move far."""

import numpy as np

from corrfl_stream.air.estimate.regression import TRACES
from corrfl_stream.air.sharing.fits import EMPTY, MOST_PPM, SETS, no_weights
from corrfl_stream.arrays import Floats

OUTVOTING = 3
"""With this many teachers, the median lies among the others whatever one of them sends."""


def merge(tables: Floats) -> Floats:
    """From (rooms, FITS, COLUMNS).

    Rooms split the same total differently among a sign's integrals, and the median of each weight would lose
    much of it. So the median is taken of their running totals, from the quickest integral to the slowest.
    """
    merged, taught = no_weights(), ~np.isnan(tables[:, :, EMPTY])
    teachers = taught.sum(axis=0)
    for fit, signs in enumerate(SETS):
        # A fit that few rooms teach must not take the place of one with fewer signs that more rooms teach.
        rivals = max(teachers[other] for other, fewer in enumerate(SETS) if set(fewer) <= set(signs))
        if teachers[fit] < max(1, min(rivals, OUTVOTING)):
            continue
        rows = tables[taught[:, fit], fit]
        totals = rows[:, :EMPTY].reshape(len(rows), -1, TRACES).cumsum(axis=2).clip(max=MOST_PPM)
        merged[fit, :EMPTY] = np.diff(np.median(totals, axis=0), prepend=0).ravel()
        merged[fit, EMPTY:] = np.median(rows[:, EMPTY:], axis=0)
    return merged
