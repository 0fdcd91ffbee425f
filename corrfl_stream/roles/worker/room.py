"""One room at a worker: its groups, as the roster has them."""

from dataclasses import dataclass, field, replace

from corrfl_schemas.blocks import Labels, Readings
from corrfl_schemas.control import Roster
from corrfl_schemas.messages import Message
from corrfl_schemas.weights import WeightsRecord
from corrfl_stream.learning.recipe import Recipe
from corrfl_stream.roles.core.timing import Moment
from corrfl_stream.roles.worker.group import GroupWorker
from corrfl_stream.roles.worker.learned import Learned, LearnedGroup


@dataclass
class WorkerRoom:
    recipe: Recipe
    roster: Roster
    only: str | None
    learned: Learned = field(default_factory=Learned)
    groups: dict[str, GroupWorker] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for learned in self.learned.groups:
            self.groups[learned.group].cohort.learners = learned.learners

    @property
    def frontier(self) -> int:
        nothing_to_do = self.roster.replay.end if self.roster.replay else self.roster.start
        return min((group.watermarks.frontier for group in self.groups.values()), default=nothing_to_do)

    def enrol(self, roster: Roster, moment: Moment, out: list[Message]) -> None:
        self.roster = roster
        for name, listed in roster.groups.items():
            if self.only in (None, name):
                if name not in self.groups:
                    self.groups[name] = group = GroupWorker.start(name, self.recipe, roster)
                    self.learned.groups.append(LearnedGroup(name, listed.channels, group.cohort.learners))
                self.groups[name].enrol(roster, self.learned.spare(listed.channels), moment.now_s)

    def group_of(self, node: str) -> str | None:
        return next((name for name, group in self.roster.groups.items() if node in group.nodes), None)

    def take(self, message: Message, moment: Moment, out: list[Message]) -> bool:
        if isinstance(message, Labels):
            for group in self.groups.values():
                group.take(message, moment.now_s, out)
        elif isinstance(message, Readings | WeightsRecord):
            name = self.group_of(message.node) if isinstance(message, Readings) else message.group
            if name in self.groups:
                self.groups[name].take(message, moment.now_s, out)
            return name in self.roster.groups
        return True

    def current_models(self) -> Learned:
        """Each node's model: its own, or while its group is missing the rebuilt one."""
        groups = []
        for learned in self.learned.groups:
            learners = learned.learners
            if (rebuilt := self.groups[learned.group].rebuilt_model()) is not None:
                learners = {node: replace(learner, weights=rebuilt) for node, learner in learners.items()}
            groups.append(replace(learned, learners=learners))
        return Learned(groups, self.learned.spares)

    def reports(self) -> list[Message]:
        return [group.report() for group in self.groups.values()]
