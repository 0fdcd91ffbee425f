"""One room's rebuilding: follow the groups, train CorrFL, rehearse, and rebuild whichever goes missing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from corrfl_stream.learning.arrays import Weights
from corrfl_stream.learning.fedavg import implausible
from corrfl_stream.learning.paper.corrfl import PaperCorrFL
from corrfl_stream.learning.rebuild.autoencoder import learn
from corrfl_stream.learning.rebuild.blend import blend, corrfl_alone, share_of, unsafe
from corrfl_stream.learning.rebuild.by_group import without
from corrfl_stream.learning.rebuild.corrfl import CorrFL
from corrfl_stream.learning.rebuild.outage_start import OutageStart
from corrfl_stream.learning.rebuild.peer_delta import peer_delta
from corrfl_stream.learning.rebuild.progress import Progress, follow
from corrfl_stream.learning.rebuild.rehearsal import Rehearsal
from corrfl_stream.learning.rebuild.tensors import device_name
from corrfl_stream.learning.rebuilder import Observation, OutageSoFar, Rebuilder, View
from corrfl_stream.learning.recipe import Recipe

__all__ = ["Rebuilder", "Rebuilding", "RebuildingStatus", "Rebuilt", "View", "device_name", "train"]

CORRFL_OF_PRESET: dict[str, type[CorrFL | PaperCorrFL]] = {"default": CorrFL, "paper": PaperCorrFL}
PATIENCE_MIN = 240
"""How long a group may send nothing, outside an outage, and still count as up."""


@dataclass(frozen=True, eq=False)
class Rebuilt:
    published: Weights
    candidates: dict[str, Weights]
    """`frozen`, `corrfl`, `peer_delta`, and any extra rebuilder's."""
    share: float
    """CorrFL's share of the change that `published` makes; 0 in a fall-back."""
    coverage: float
    fallback: str | None
    """Why the frozen weights were published, if they were."""


@dataclass(frozen=True)
class RebuildingStatus:
    losses: dict[str, float]
    """l1, l2 and l3 of the last training step. Empty before the first."""
    correlations: dict[str, float]
    coverage: dict[str, float]
    share: dict[str, float]


@dataclass(eq=False)
class Rebuilding:
    recipe: Recipe
    corrfl: CorrFL | PaperCorrFL
    progress: dict[str, Progress] = field(default_factory=dict)
    outages: dict[str, OutageStart] = field(default_factory=dict)
    returning: dict[str, OutageStart] = field(default_factory=dict)
    """Outages that have ended, until the group dispatches. If it fails again first, they go on."""
    rehearsal: Rehearsal = field(default_factory=Rehearsal)
    observed_min: int = 0
    """Event time covered by the steps observed. Gaps do not count."""
    extra: dict[str, Rebuilder] = field(default_factory=dict)
    """More `Rebuilder`s by name, to be scored beside ours. They are neither saved nor published."""

    @classmethod
    def start(cls, recipe: Recipe) -> "Rebuilding":
        return cls(recipe, CORRFL_OF_PRESET[recipe.preset].start(recipe))

    def observe(self, step: int, views: Mapping[str, View]) -> None:
        """Take the FedAvg of each group that really dispatched at this step."""
        sound = {
            name: View(view.columns, view.weights.astype(np.float32))
            for name, view in sorted(views.items())
            if name not in self.outages and not implausible(self.recipe, view.weights, None, 1)
        }
        if not sound:
            return
        self.observed_min += self.recipe.step_min
        self.returning = {name: start for name, start in self.returning.items() if name not in sound}
        for start in (self.outages | self.returning).values():
            start.age(self.progress, self.recipe.step_min)
        changes = follow(self.progress, {name: view for name, view in sound.items() if name in self.progress})
        for name, progress in self.progress.items():
            if name not in sound:
                progress.silent_steps += 1
                if progress.silent_steps > max(3, PATIENCE_MIN // self.recipe.step_min):
                    progress.expect_jump()
                elif not progress.settling:
                    changes[name] = np.zeros_like(progress.view.weights)
        self.progress |= {
            name: Progress.start(view) for name, view in sound.items() if name not in self.progress
        }

        up = {name: progress for name, progress in self.progress.items() if name in sound or name in changes}
        observation = Observation(step, {name: progress.view for name, progress in up.items()}, changes)
        self.corrfl.observe(observation)
        for rebuilder in self.extra.values():
            rebuilder.observe(observation)
        self.rehearsal.advance(self.observed_min, up, self.corrfl.model)

    def begin(self, group: str) -> None:
        """The group's outage starts. Nothing happens if it was never observed, or is already missing."""
        if group not in self.progress or group in self.outages:
            return
        start = self.returning.pop(group, None)
        if start is None:
            start = self.rehearsal.start_outage(self.observed_min, self.corrfl.model(), self.progress)
        self.outages[group] = start
        self.progress[group].expect_jump()
        self.rehearsal.excuse(group)

    def end(self, group: str) -> None:
        """The group is back, with the published model or with its own."""
        if group in self.outages:
            self.returning[group] = self.outages.pop(group)

    def forget(self, group: str) -> None:
        """The group is retired: nothing of it is kept, and the others go on with what they learned."""
        self.progress = without(self.progress, group)
        self.outages = {name: start.without(group) for name, start in without(self.outages, group).items()}
        self.returning = {
            name: start.without(group) for name, start in without(self.returning, group).items()
        }
        self.rehearsal.forget(group)
        self.corrfl.forget(group)

    def rebuild(self, group: str) -> Rebuilt:
        """The model for a missing group, which must have been observed before its outage. Changes nothing."""
        start, alone = self.outages[group], corrfl_alone(self.recipe)
        peers = {
            name: progress
            for name, progress in self.progress.items()
            if alone or not start.strayed(name, progress, self.observed_min)
        }
        candidates = self._candidates(start, start.so_far(group, peers))
        model = candidates["corrfl"] if alone else blend(start, group, peers)
        score = start.groups[group].score
        share = share_of(self.recipe, score)
        if reason := unsafe(self.recipe, start, group, model, self.observed_min):
            return Rebuilt(candidates["frozen"], candidates, 0.0, score.coverage(share), reason)
        return Rebuilt(model, candidates, share, score.coverage(share), None)

    def _candidates(self, start: OutageStart, outage: OutageSoFar) -> dict[str, Weights]:
        ways = {"corrfl": start.model.rebuild, "peer_delta": peer_delta}
        ways |= {name: rebuilder.rebuild for name, rebuilder in self.extra.items()}
        candidates = {"frozen": outage.frozen.weights}
        for name, rebuild in ways.items():
            candidates[name] = np.asarray(rebuild(outage), np.float32)
            if candidates[name].shape != outage.frozen.weights.shape:
                raise ValueError(
                    f"{name} rebuilt {candidates[name].shape}, not {outage.frozen.weights.shape}"
                )
        return candidates

    def status(self) -> RebuildingStatus:
        losses, correlations = self.corrfl.autoencoder.last_step()
        scores = {name: self.rehearsal.score(name) for name in self.progress}
        share = {name: share_of(self.recipe, score) for name, score in scores.items()}
        coverage = {name: score.coverage(share[name]) for name, score in scores.items()}
        return RebuildingStatus(losses, correlations, coverage, share)


def train(rooms: Sequence[Rebuilding]) -> None:
    """One training step for each room that has observed something since its last."""
    learn([batch for room in rooms if (batch := room.corrfl.next_batch()) is not None])
