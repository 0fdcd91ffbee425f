"""One room's rebuilding: follow the groups, train CorrFL, rehearse, and rebuild whichever goes missing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from corrfl_stream.learning.autoencoder import learn
from corrfl_stream.learning.blend import Rebuilt, blend, share_of
from corrfl_stream.learning.corrfl import CorrFL
from corrfl_stream.learning.fedavg import implausible
from corrfl_stream.learning.paper_corrfl import PaperCorrFL
from corrfl_stream.learning.peer_delta import PeerDelta
from corrfl_stream.learning.rebuilder import Observation, Rebuilder, View
from corrfl_stream.learning.recipe import Recipe
from corrfl_stream.learning.rehearsal import Mark, Record
from corrfl_stream.learning.tensors import device_name
from corrfl_stream.learning.track import Track

__all__ = ["Rebuilder", "Rebuilding", "Rebuilt", "Status", "View", "device_name", "train"]

PATIENCE_MIN = 240
CHECK_EVERY_MIN = 160
LONGEST_REHEARSAL_MIN = 2880


@dataclass(frozen=True)
class Status:
    losses: dict[str, float]
    """l1, l2 and l3 of the last training step. Empty before the first."""
    correlations: dict[str, float]
    coverage: dict[str, float]
    share: dict[str, float]
    steps: int
    """Training steps taken."""


@dataclass(eq=False)
class Rebuilding:
    recipe: Recipe
    corrfl: Annotated[CorrFL | PaperCorrFL, Field(discriminator="kind")]
    tracks: dict[str, Track] = field(default_factory=dict)
    records: dict[str, Record] = field(default_factory=dict)
    outages: dict[str, Mark] = field(default_factory=dict)
    rehearsal: Mark | None = None
    rehearsal_began_min: int = 0
    observed_min: int = 0
    """Event time covered by the steps observed. Gaps do not count."""
    extra: Annotated[dict[str, Any], Field(exclude=True)] = field(default_factory=dict)
    """More `Rebuilder`s by name, to be scored beside ours. They are neither saved nor published."""

    @classmethod
    def start(cls, recipe: Recipe) -> "Rebuilding":
        return cls(recipe, (PaperCorrFL if recipe.preset == "paper" else CorrFL).start(recipe))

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
        changes = {}
        for name, track in self.tracks.items():
            if name in sound:
                changes[name] = track.follow(sound[name])
                continue
            track.silent_steps += 1
            if track.silent_steps > max(3, PATIENCE_MIN // self.recipe.step_min):
                track.expect_jump()
            elif name not in self.outages:
                changes[name] = np.zeros_like(track.view.weights)
        for name, view in sound.items():
            if name not in self.tracks:
                self.tracks[name], self.records[name] = Track.start(view), Record()
                changes[name] = np.zeros_like(view.weights)
        up = {name: self.tracks[name] for name in changes if not self.tracks[name].settling}
        observation = Observation(step, {n: t.view for n, t in up.items()}, {n: changes[n] for n in up})
        for rebuilder in (self.corrfl, *self.extra.values()):
            rebuilder.observe(observation)
        self._rehearse(up)

    def _rehearse(self, up: Mapping[str, Track]) -> None:
        if self.observed_min % CHECK_EVERY_MIN >= self.recipe.step_min:
            return
        mark = self.rehearsal
        if mark is not None:
            for name in mark.groups:
                if name not in up or not (outage := mark.outage(name, self.tracks)).peers:
                    continue
                frozen = outage.frozen.weights
                rebuilt = mark.model.rebuild(outage) - frozen, PeerDelta().rebuild(outage) - frozen
                self.records[name].add(mark.change(name, up[name]), *rebuilt)
        length_min = min(LONGEST_REHEARSAL_MIN, self.rehearsal_began_min // 2)
        if self.observed_min - self.rehearsal_began_min >= length_min:
            self.rehearsal = Mark.of(self.corrfl.model(), self.tracks)
            self.rehearsal_began_min = self.observed_min

    def begin(self, group: str) -> None:
        """The group's outage starts. It is no error if the group was never seen, or is already missing."""
        if group in self.tracks and group not in self.outages:
            self.outages[group] = Mark.of(self.corrfl.model(), self.tracks)
            self.tracks[group].expect_jump()

    def end(self, group: str) -> None:
        """The group is back, with the published model or with its own."""
        self.outages.pop(group, None)

    def rebuild(self, group: str) -> Rebuilt:
        """The model for a missing group, which must have been observed at least once."""
        mark = self.outages[group]
        outage = mark.outage(group, self.tracks)
        rebuilders = {"corrfl": mark.model, "peer_delta": PeerDelta(), **self.extra}
        candidates = {"frozen": outage.frozen.weights}
        candidates |= {name: rebuilder.rebuild(outage) for name, rebuilder in rebuilders.items()}
        fallback = None
        if self.observed_min < self.recipe.warmup_min:
            fallback = "the warm-up has not passed"
        return blend(self.recipe, candidates, self.records[group], fallback)

    def status(self) -> Status:
        losses, correlations = self.corrfl.autoencoder.last_step()
        share = {name: share_of(self.recipe, record) for name, record in self.records.items()}
        coverage = {name: record.coverage(share[name]) for name, record in self.records.items()}
        return Status(losses, correlations, coverage, share, self.corrfl.autoencoder.steps)


def train(rooms: Sequence[Rebuilding]) -> None:
    """One training step for each room that has observed something since its last."""
    learn([lesson for room in rooms if (lesson := room.corrfl.lesson()) is not None])
