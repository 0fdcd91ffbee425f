"""A table of weights as the fits of a message, and back."""

from collections.abc import Iterable

import numpy as np

from corrfl_schemas.sharing import Fit
from corrfl_stream.air.estimate.regression import TRACES
from corrfl_stream.air.sharing.fits import EMPTY, MISS, SETS, no_weights
from corrfl_stream.air.sharing.signs import SIGNS
from corrfl_stream.arrays import Floats

_NAMES = [[SIGNS[sign] for sign in signs] for signs in SETS]
_ROWS = {frozenset(names): row for row, names in enumerate(_NAMES)}


def to_fits(table: Floats) -> tuple[Fit, ...]:
    """In whole ppm."""
    return tuple(
        Fit.model_validate(
            {
                "weights_ppm": dict(zip(names, row[:EMPTY].reshape(-1, TRACES).tolist(), strict=False)),
                "empty_ppm": row[EMPTY],
                "miss_ppm": row[MISS],
            }
        )
        for names, row in zip(_NAMES, table.round(), strict=True)
        if not np.isnan(row[EMPTY])
    )


def to_table(fits: Iterable[Fit]) -> Floats:
    """A set of signs that no room uses is left out."""
    table = no_weights()
    for fit in fits:
        by_name = {str(name): weights for name, weights in fit.weights_ppm.items()}
        if (row := _ROWS.get(frozenset(by_name))) is not None:
            weights = [weight for name in _NAMES[row] for weight in by_name[name]]
            table[row] = [*weights, *[0] * (EMPTY - len(weights)), fit.empty_ppm, fit.miss_ppm]
    return table
