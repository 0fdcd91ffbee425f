"""FedAvg within a group (McMahan et al., 2017), and the check that keeps exploded weights out of it."""

from collections.abc import Sequence

import numpy as np

from corrfl_stream.arrays import Weights
from corrfl_stream.learning.forecast.forecaster import Size
from corrfl_stream.learning.presets import forecaster_of
from corrfl_stream.learning.recipe import Recipe

BATCHES_A_YEAR = 65_700


def fedavg(weights: Sequence[Weights]) -> Weights:
    """The element-wise mean."""
    return np.array(np.mean(weights, axis=0, dtype=np.float64), np.float32)


def implausible(recipe: Recipe, weights: Weights, previous: Weights | None, steps: int) -> str | None:
    """Why a node's weights must be refused, given its last accepted ones `steps` dispatches ago."""
    size, forecaster = Size.of(weights), forecaster_of(recipe)
    if not np.isfinite(size.largest):
        return "the weights are not finite"
    if size.exceeds(forecaster.most_weights):
        return f"the weights have exploded, to {size.largest:.3g} at most and {size.rms:.3g} typically"
    if previous is None:
        return None
    jump = Size.of(weights - previous)
    # Learning is like a random walk, so the limit grows only with the square root of the time.
    if jump.exceeds(forecaster.most_jump, times=1 + (max(steps, 0) * recipe.mdf / BATCHES_A_YEAR) ** 0.5):
        return f"the weights have exploded, by {jump.largest:.3g} at most and {jump.rms:.3g} typically"
    return None
