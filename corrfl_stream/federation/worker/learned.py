"""What a room's nodes have learned, apart from all that is in flight, and how a new node starts from it.

Groups are matched by their channels, never by name.
"""

from dataclasses import dataclass, field

from corrfl_schemas.limits import MAX_GROUPS
from corrfl_stream.learning.forecast.learner import NodeLearner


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
    groups: list[LearnedGroup] = field(default_factory=list)
    """Those that run."""
    spares: list[LearnedGroup] = field(default_factory=list)
    """For the nodes that join later: from a warm start, or of groups that have retired."""

    def keep_spare(self, group: LearnedGroup) -> None:
        self.spares = [group, *(other for other in self.spares if other.channels != group.channels)][
            :MAX_GROUPS
        ]

    def spare(self, channels: tuple[str, ...]) -> LearnedGroup | None:
        return next((spare for spare in self.spares if spare.channels == channels), None)
