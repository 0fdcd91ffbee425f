"""The learners of one group's nodes. A worker runs the real ones, and the referee their shadows."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from corrfl_schemas.control import Roster
from corrfl_stream.learning.arrays import Weights
from corrfl_stream.learning.fedavg import fedavg
from corrfl_stream.learning.forecast.learner import NodeLearner
from corrfl_stream.learning.recipe import Recipe


@dataclass
class Cohort:
    learners: dict[str, NodeLearner] = field(default_factory=dict)
    dispatched_batches: dict[str, int] = field(default_factory=dict)

    def enrol(self, recipe: Recipe, roster: Roster, group: str) -> None:
        members = roster.groups[group]
        for node, interval_min in members.nodes.items():
            if node not in self.learners:
                self.learners[node] = NodeLearner.start(
                    recipe, members.channels, interval_min, roster.label_interval_min
                )
        self._share_with_newcomers()

    def dispatch(self) -> dict[str, Weights]:
        """The weights of the nodes that have learned since their last dispatch."""
        learned = {n: x for n, x in self.learners.items() if x.batches > self.dispatched_batches.get(n, 0)}
        self.dispatched_batches |= {node: learner.batches for node, learner in learned.items()}
        self._share_with_newcomers()
        return {node: learner.weights for node, learner in learned.items()}

    def _share_with_newcomers(self) -> None:
        """A node that joins late starts from what its group knows."""
        newcomers = [learner for learner in self.learners.values() if not learner.batches]
        if newcomers and (
            known := [learner.weights for learner in self.learners.values() if learner.batches]
        ):
            for learner in newcomers:
                learner.weights = fedavg(known)

    def take_up(self, average: Weights, sent: Mapping[str, Weights]) -> None:
        """Move to the FedAvg of what was sent a step ago, keeping what each node has learned since."""
        for node, weights in sent.items():
            self.learners[node].weights = self.learners[node].weights + (average - weights)

    def replace(self, weights: Weights) -> None:
        for learner in self.learners.values():
            learner.weights = weights
