"""The learners of one group's nodes, and what they have learned, from which other nodes can start.

A worker runs the real learners, and the referee runs their shadows. What was learned goes to a group with the
same channels, whatever its name.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from corrfl_schemas.control import Roster
from corrfl_schemas.limits import MAX_GROUPS
from corrfl_stream.arrays import Weights
from corrfl_stream.learning.fedavg import fedavg
from corrfl_stream.learning.forecast.learner import NodeLearner
from corrfl_stream.learning.recipe import Recipe
from corrfl_stream.roles.core.timing import is_cycle_step


@dataclass(frozen=True)
class LearnedGroup:
    group: str
    channels: tuple[str, ...]
    learners: dict[str, NodeLearner]

    def teach(self, node: str, learner: NodeLearner) -> None:
        """Give a new learner what was learned, but none of the old readings, which are no longer recent."""
        known = node in self.learners
        learner.learn_from([self.learners[node]] if known else list(self.learners.values()), same_node=known)


@dataclass
class LearnedNodes:
    """What a room's nodes have learned, apart from all that is in flight."""

    groups: list[LearnedGroup] = field(default_factory=list)
    """The groups that are running."""
    spares: list[LearnedGroup] = field(default_factory=list)
    """Groups from a warm start, and those that have retired. Nodes that join later start from them."""

    def keep_spare(self, group: LearnedGroup) -> None:
        others = [other for other in self.spares if other.channels != group.channels]
        self.spares = [group, *others][:MAX_GROUPS]

    def spare(self, channels: tuple[str, ...]) -> LearnedGroup | None:
        return next((spare for spare in self.spares if spare.channels == channels), None)


@dataclass
class Cohort:
    learners: dict[str, NodeLearner] = field(default_factory=dict)
    dispatched_batches: dict[str, int] = field(default_factory=dict)
    """How many batches each node had trained when it last sent its weights."""
    averaged: dict[str, Weights] = field(default_factory=dict)
    """What the nodes sent at the last step, if their FedAvg is due at the next."""

    def enrol(self, recipe: Recipe, roster: Roster, group: str, spare: LearnedGroup | None = None) -> None:
        members, running = roster.groups[group], [learner.weights for learner in self.learners.values()]
        for node, interval_min in members.nodes.items():
            if node not in self.learners:
                learner = NodeLearner.start(recipe, members.channels, interval_min, roster.label_interval_min)
                if spare:
                    spare.teach(node, learner)
                    # A group that is already running knows more.
                    learner.weights = fedavg(running) if running else learner.weights
                self.learners[node], self.dispatched_batches[node] = learner, learner.batches
            self.learners[node].set_intervals(interval_min, roster.label_interval_min)
        self._share_with_newcomers()

    def remove(self, node: str) -> NodeLearner:
        self.dispatched_batches.pop(node, None)
        self.averaged.pop(node, None)
        return self.learners.pop(node)

    def close_step(
        self,
        recipe: Recipe,
        minute: int,
        average: Weights | None,
        send: Callable[[str, Weights], Weights] | None,
    ) -> None:
        """The FedAvg schedule: take up the `average` of the last step's weights, and then dispatch.

        `send` takes a node's weights, and returns them as they will be averaged. Without it, nothing is sent.
        """
        # This comes first. Otherwise, with a cycle of one step, each difference would be corrected twice.
        if average is not None:
            self._take_up(average)
        sent = {node: send(node, weights) for node, weights in self._dispatch().items()} if send else {}
        self.averaged = sent if len(sent) > 1 and is_cycle_step(recipe, minute) else {}

    def _dispatch(self) -> dict[str, Weights]:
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

    def _take_up(self, average: Weights) -> None:
        """Move to the FedAvg of what was sent a step ago, keeping what each node has learned since."""
        for node, weights in self.averaged.items():
            self.learners[node].weights = self.learners[node].weights + (average - weights)

    def replace(self, weights: Weights) -> None:
        for learner in self.learners.values():
            learner.weights = weights
