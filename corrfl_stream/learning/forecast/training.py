"""A node's training where there is only numpy: a worker's very loop, a minute at a time."""

from dataclasses import dataclass, field

import numpy as np

from corrfl_stream.learning.arrays import Floats, Ints, Weights
from corrfl_stream.learning.forecast import network
from corrfl_stream.learning.forecast.features import Features


@dataclass
class Training:
    """Its arrays are those of a `NodeLearner`."""

    adam: Weights
    samples: Weights
    counters: Ints
    group_size: int
    _at_steps: dict[int, Weights] = field(default_factory=dict, init=False)
    """The weights at the last two dispatch steps."""

    def learn(
        self, features: Features, weights: Weights, minute: int, reading: Floats, label: float
    ) -> tuple[Weights, float]:
        """The weights after this minute, and their forecast; NaN if the readings or labels are too old."""
        weights, results = weights.astype(np.float32), np.empty((2, 1))
        minutes = minute, reading[None], np.array([label]), np.empty((0, 0), np.float32)
        learned = features.arrays, weights, self.adam, self.samples, self.counters
        network.loop(features.forecaster)(*minutes, *learned, results, np.empty(1, np.int64))
        return weights, float(results[0, 0])

    def note_step(self, minute: int, weights: Weights) -> None:
        self._at_steps = dict([*self._at_steps.items(), (minute, weights)][-2:])

    def with_average(self, weights: Weights, average: Weights, made_at: int) -> Weights:
        """Move to the group's average and keep what was learned since, as a worker does."""
        # Alone in its group, the node would be sent only its own weights, rounded.
        if self.group_size < 2 or made_at not in self._at_steps:
            return weights
        return weights + (average - self._at_steps[made_at])
