"""FedAvg within a group (McMahan et al., 2017), and the check that keeps exploded weights out of it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from corrfl_stream.learning.arrays import Weights
from corrfl_stream.learning.recipe import Recipe


class Size(NamedTuple):
    largest: float
    rms: float

    @classmethod
    def of(cls, weights: Weights) -> "Size":
        wide = weights.astype(np.float64)
        return cls(float(np.abs(wide).max()), float(wide @ wide / wide.size) ** 0.5)

    def exceeds(self, limit: "Size", times: float = 1) -> bool:
        return self.largest > limit.largest * times or self.rms > limit.rms * times


# The largest honest jump is a new node's, when it takes up the FedAvg of an old group. Over a simulated
# year, weights move from their start by (1.2, 0.21) in the default preset and (19, 3.7) in the paper's.
MAX_JUMP = {"default": Size(4, 0.5), "paper": Size(60, 10)}
MAX_WEIGHTS = {"default": Size(15, 2), "paper": Size(300, 40)}
BATCHES_A_YEAR = 65_700


def fedavg(weights: Sequence[Weights]) -> Weights:
    """The element-wise mean."""
    return np.array(np.mean(weights, axis=0, dtype=np.float64), np.float32)


def implausible(recipe: Recipe, weights: Weights, previous: Weights | None, steps: int) -> str | None:
    """Why a node's weights must be refused, given its last accepted ones `steps` dispatches ago."""
    size = Size.of(weights)
    if not np.isfinite(size.largest):
        return "the weights are not finite"
    if size.exceeds(MAX_WEIGHTS[recipe.preset]):
        return f"the weights have exploded, to {size.largest:.3g} at most and {size.rms:.3g} typically"
    if previous is None:
        return None
    jump = Size.of(weights - previous)
    # Learning wanders, so the allowance grows with the root of the time: waiting lets no explosion in.
    if jump.exceeds(MAX_JUMP[recipe.preset], times=1 + (max(steps, 0) * recipe.mdf / BATCHES_A_YEAR) ** 0.5):
        return f"the weights have exploded, by {jump.largest:.3g} at most and {jump.rms:.3g} typically"
    return None
