"""The room at the start of an outage, real or rehearsed, and what its peers have learned since."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from corrfl_stream.arrays import Floats, Weights
from corrfl_stream.learning.rebuild.progress import Progress, without
from corrfl_stream.learning.rebuild.score import RehearsalScore
from corrfl_stream.learning.rebuild.units import matched
from corrfl_stream.learning.rebuilder import OutageSoFar, View

AGEING_MIN = 480
"""The time constant with which a peer's change comes to count as old."""


class Model(Protocol):
    """An autoencoder as it stood at one moment."""

    def rebuild(self, outage: OutageSoFar) -> Weights: ...

    def without(self, group: str) -> "Model": ...


@dataclass(frozen=True, eq=False)
class GroupAtStart:
    """One group's `Progress` and rehearsal score at the start of the outage."""

    view: View
    learned: Floats
    dispatches: int
    score: RehearsalScore = field(default_factory=RehearsalScore)


@dataclass(frozen=True, eq=False)
class OutageStart:
    observed_min: int
    model: Model
    groups: dict[str, GroupAtStart]
    old_changes: dict[str, Weights] = field(default_factory=dict)
    """The old part of each group's change since the start. It is updated only in a real outage."""

    def without(self, group: str) -> "OutageStart":
        groups, old_changes = without(self.groups, group), without(self.old_changes, group)
        return OutageStart(self.observed_min, self.model.without(group), groups, old_changes)

    def change(self, group: str, progress: Progress) -> Weights:
        """What a group has learned since the start. For one that joined later, that is all it has learned."""
        before = self.groups[group].learned if group in self.groups else 0
        return (progress.learned - before).astype(np.float32)

    def age(self, groups: Mapping[str, Progress], elapsed_min: int) -> None:
        kept = math.exp(-elapsed_min / AGEING_MIN)
        for name, progress in groups.items():
            change = self.change(name, progress)
            self.old_changes[name] = change - kept * (change - self.old_changes.get(name, 0))

    def strayed(self, group: str, progress: Progress, now_min: int) -> bool:
        """Whether a peer has changed far more since the start than in any rehearsal."""
        then = self.groups.get(group)
        return then is not None and then.score.is_far(
            self.change(group, progress), now_min - self.observed_min
        )

    def so_far(self, group: str, peers: Mapping[str, Progress], discount: float = 0) -> OutageSoFar:
        """What a rebuilder is given. `discount`, from 0 to 1, is how much of the old changes to leave out."""
        then = {
            name: self.groups.get(name) or GroupAtStart(now.view, now.learned, 0)
            for name, now in peers.items()
        }
        dispatches = {name: peers[name].dispatches - then[name].dispatches for name in peers if name != group}
        # A peer that missed most of the outage would only dilute the others' change.
        most = max(dispatches.values(), default=0)
        names = [name for name, count in dispatches.items() if count and 2 * count >= most]
        frozen, changes = self.groups[group].view, {}
        for name in names:
            change = self.change(name, peers[name]) - discount * self.old_changes.get(name, 0)
            changes[name] = matched(change, then[name].view, frozen)
        return OutageSoFar(group, frozen, {name: peers[name].view for name in names}, changes)
