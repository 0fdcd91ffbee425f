"""FedAvg within a group (McMahan et al., 2017), and the check that keeps exploded weights out of it."""

from collections.abc import Sequence

import numpy as np

from corrfl_stream.learning.arrays import Weights
from corrfl_stream.learning.recipe import Recipe

MAX_WEIGHT = 100.0
MAX_JUMP = 10.0
MAX_RMS_JUMP = 1.0
"""How far taking up a FedAvg or a rebuilt model may move one weight, and all of them on average."""
RMS_WANDER = 0.005
"""Adam moves a weight by about its rate a batch, in no steady direction. This is the larger preset's rate."""


def fedavg(weights: Sequence[Weights]) -> Weights:
    """The element-wise mean."""
    if len(weights) == 1:
        return weights[0].astype(np.float32)
    mean: Weights = np.mean(weights, axis=0, dtype=np.float64).astype(np.float32)
    return mean


def implausible(recipe: Recipe, weights: Weights, previous: Weights | None, steps: int) -> str | None:
    """Why a node's weights must be refused, given its last accepted ones `steps` dispatches ago."""
    largest = float(np.abs(weights).max())
    if not np.isfinite(largest):
        return "the weights are not finite"
    if largest > MAX_WEIGHT:
        return f"a weight of {largest:.3g} is past the limit of {MAX_WEIGHT:g}"
    if previous is None:
        return None
    change = weights - previous
    # The allowance grows with the root of the time, so that waiting does not let an explosion in.
    allowance = 1 + RMS_WANDER * (max(steps, 1) * recipe.mdf) ** 0.5 / MAX_RMS_JUMP
    jump, rms_jump = float(np.abs(change).max()), float(change @ change / change.size) ** 0.5
    if jump > MAX_JUMP * allowance or rms_jump > MAX_RMS_JUMP * allowance:
        return f"the weights moved by up to {jump:.3g} ({rms_jump:.3g} on average), further than learning can"
    return None
