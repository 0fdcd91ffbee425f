"""What a room's nodes have learned, apart from all that is in flight, and how a new node starts from it.

Groups are matched by their channels, never by name.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from corrfl_stream.learning.arrays import Floats
from corrfl_stream.learning.fedavg import fedavg
from corrfl_stream.learning.forecast import scaling
from corrfl_stream.learning.forecast.features import READINGS
from corrfl_stream.learning.forecast.learner import NodeLearner
from corrfl_stream.learning.forecast.network import BATCHES

BORROWED_VALUES = 1440
"""A borrowed scaling counts as a day's values, so that the node's own soon outweigh it."""


@dataclass(frozen=True)
class LearnedGroup:
    group: str
    channels: tuple[str, ...]
    learners: dict[str, NodeLearner]

    def teach(self, node: str, learner: NodeLearner) -> None:
        """Give a new learner what was learned, but none of the old readings, which are no longer recent."""
        kin = [self.learners[node]] if node in self.learners else list(self.learners.values())
        learner.weights = fedavg([other.weights for other in kin])
        learner.adam[:] = np.mean([other.adam for other in kin], axis=0)
        learner.counters[BATCHES] = max(other.batches for other in kin)
        features, saved = learner.features, kin[0].features
        features.past[:], features.signals[:, READINGS] = saved.past, saved.signals[:, READINGS]
        features.moments[:] = saved.moments if node in self.learners else _pooled(kin)


@dataclass
class Learned:
    groups: list[LearnedGroup] = field(default_factory=list)
    """Those that run."""
    spares: list[LearnedGroup] = field(default_factory=list)
    """From a warm start, for the nodes that join later."""

    def spare(self, channels: tuple[str, ...]) -> LearnedGroup | None:
        return next((spare for spare in self.spares if spare.channels == channels), None)


def _pooled(learners: Sequence[NodeLearner]) -> Floats:
    each = np.array([learner.features.moments for learner in learners])
    moments: Floats = each.mean(axis=0)
    moments[scaling.VARIANCE] += each[:, scaling.MEAN].var(axis=0)
    moments[scaling.COUNT] = np.minimum(moments[scaling.COUNT], BORROWED_VALUES)
    return moments
