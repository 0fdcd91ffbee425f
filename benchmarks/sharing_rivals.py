"""Other ways to merge rooms' weights. Each takes the place of `air.sharing.fits.merge`.

Except in `mean_of_like_fits`, a room gives only the fit of all its signs, as it would have one model to send.
"""

import numpy as np

from corrfl_schemas.sharing import MAX_RISE_PPM
from corrfl_stream.air.estimate.regression import TRACES
from corrfl_stream.air.sharing.fits import COLUMNS, EMPTY, SETS, no_weights
from corrfl_stream.air.sharing.signs import LIGHT, PRESENCE
from corrfl_stream.learning.rebuild.autoencoder import LATENT, Autoencoder, Form, TrainingBatch, learn

VIEWS = [SETS.index(signs) for signs in ((PRESENCE, LIGHT), (PRESENCE,), (LIGHT,))]
SCALE_PPM = 50
STEPS = 30
"""Of the autoencoder, whenever new weights have come."""


def _taught(table):
    return [fit for fit in range(len(SETS)) if not np.isnan(table[fit, EMPTY])]


def mean_of_like_fits(tables):
    """As the product, with the mean for the median."""
    merged = no_weights()
    for fit in {fit for table in tables for fit in _taught(table)}:
        merged[fit] = np.nanmean(tables[:, fit], axis=0)
    return merged


def plain_mean(tables):
    """Each sign's weights are the mean over the rooms that have it. A room leaves out the signs it lacks."""
    by_sign, rests, merged = {}, [], no_weights()
    for table in tables:
        fit = _taught(table)[0]
        rests.append(table[fit, EMPTY:])
        for sign, weights in zip(SETS[fit], table[fit, :EMPTY].reshape(-1, TRACES), strict=False):
            by_sign.setdefault(sign, []).append(weights)
    for fit, signs in enumerate(SETS):
        if by_sign.keys() >= set(signs):
            weights = np.concatenate([np.mean(by_sign[sign], axis=0) for sign in signs])
            merged[fit] = [*weights, *[0] * (EMPTY - len(weights)), *np.mean(rests, axis=0)]
    return merged


class CorrFLMapping:
    """A set of signs is a view. A room's fit is decoded into each view that it lacks, and the mean is taken.

    The autoencoder learns from the rooms that have every view, a sample for each room and round so far.
    """

    def __init__(self):
        random = np.random.default_rng(0)
        shapes = ((COLUMNS, LATENT), (LATENT, COLUMNS))
        self.autoencoder, self.samples = Autoencoder(Form(rate=0.003, averaged=True)), {}
        self.autoencoder.set_views(
            {str(fit): [random.normal(0, 0.1, shape).astype(np.float32) for shape in shapes] for fit in VIEWS}
        )

    def __call__(self, tables):
        whole = {table.tobytes(): table[VIEWS] for table in tables if set(VIEWS) <= set(_taught(table))}
        is_new, self.samples = whole.keys() - self.samples.keys(), self.samples | whole
        merged = mean_of_like_fits(tables)
        if len(self.samples) < 2:
            return merged
        samples = np.stack(list(self.samples.values()), axis=1)
        centres = samples.mean(axis=1)
        for _ in range(STEPS if is_new else 0):
            learn(
                [
                    TrainingBatch(
                        self.autoencoder, ((samples - centres[:, None]) / SCALE_PPM).astype(np.float32)
                    )
                ]
            )
        encoders, decoders = self.autoencoder.matrices()
        own = [(fit, table[fit]) for table in tables if (fit := _taught(table)[0]) in VIEWS]
        for view, centre in zip(VIEWS, centres, strict=True):
            mapped = [
                row
                if fit == view
                else centre + (row - centres[VIEWS.index(fit)]) @ encoders[str(fit)] @ decoders[str(view)]
                for fit, row in own
            ]
            if mapped:
                merged[view] = np.mean(mapped, axis=0).clip(0, MAX_RISE_PPM)
                merged[view, len(SETS[view]) * TRACES : EMPTY] = 0
        return merged
