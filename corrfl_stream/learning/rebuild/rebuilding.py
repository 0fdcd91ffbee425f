"""One room's rebuilding: follow the groups, train CorrFL, rehearse, and rebuild whichever goes missing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from corrfl_stream.learning.fedavg import implausible
from corrfl_stream.learning.paper.corrfl import PaperCorrFL
from corrfl_stream.learning.rebuild.autoencoder import learn
from corrfl_stream.learning.rebuild.blend import Rebuilt, blend, corrfl_alone, share_of
from corrfl_stream.learning.rebuild.corrfl import CorrFL
from corrfl_stream.learning.rebuild.peer_delta import PeerDelta
from corrfl_stream.learning.rebuild.quorum import without
from corrfl_stream.learning.rebuild.rehearsal import Mark, Rehearsal
from corrfl_stream.learning.rebuild.tensors import device_name
from corrfl_stream.learning.rebuild.track import Track, follow
from corrfl_stream.learning.rebuilder import Observation, Rebuilder, View
from corrfl_stream.learning.recipe import Recipe

__all__ = ["Rebuilder", "Rebuilding", "Rebuilt", "Status", "View", "device_name", "train"]

CORRFL_OF_PRESET: dict[str, type[CorrFL | PaperCorrFL]] = {"default": CorrFL, "paper": PaperCorrFL}
PATIENCE_MIN = 240
"""How long a group may send nothing, outside an outage, and still count as up."""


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
    outages: dict[str, Mark] = field(default_factory=dict)
    returning: dict[str, Mark] = field(default_factory=dict)
    """Outages that have ended, until the group dispatches. If it fails again first, they go on."""
    rehearsal: Rehearsal = field(default_factory=Rehearsal)
    observed_min: int = 0
    """Event time covered by the steps observed. Gaps do not count."""
    extra: Annotated[dict[str, Any], Field(exclude=True)] = field(default_factory=dict)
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
        self.returning = {name: mark for name, mark in self.returning.items() if name not in sound}
        changes = follow(self.tracks, {name: view for name, view in sound.items() if name in self.tracks})
        for name, track in self.tracks.items():
            if name not in sound:
                track.silent_steps += 1
                if track.silent_steps > max(3, PATIENCE_MIN // self.recipe.step_min):
                    track.expect_jump()
                elif not track.settling:
                    changes[name] = np.zeros_like(track.view.weights)
        self.tracks |= {name: Track.start(view) for name, view in sound.items() if name not in self.tracks}

        up = {name: track for name, track in self.tracks.items() if name in sound or name in changes}
        observation = Observation(step, {name: track.view for name, track in up.items()}, changes)
        for rebuilder in (self.corrfl, *self.extra.values()):
            rebuilder.observe(observation)
        self.rehearsal.advance(self.observed_min, up, self.corrfl.model)

    def begin(self, group: str) -> None:
        """The group's outage starts. Nothing happens if it was never observed, or is already missing."""
        if group not in self.tracks or group in self.outages:
            return
        mark = self.returning.pop(group, None)
        if mark is None:
            mark = self.rehearsal.take_mark(self.observed_min, self.corrfl.model(), self.tracks)
        self.outages[group] = mark
        self.tracks[group].expect_jump()
        self.rehearsal.excuse(group)

    def end(self, group: str) -> None:
        """The group is back, with the published model or with its own."""
        if group in self.outages:
            self.returning[group] = self.outages.pop(group)

    def forget(self, group: str) -> None:
        """The group is retired: nothing of it is kept, and the others go on with what they learned."""
        self.tracks = without(self.tracks, group)
        self.outages = {name: mark.without(group) for name, mark in without(self.outages, group).items()}
        self.returning = {name: mark.without(group) for name, mark in without(self.returning, group).items()}
        self.rehearsal.forget(group)
        self.corrfl.forget(group, {name: len(track.view.rows) for name, track in self.tracks.items()})

    def rebuild(self, group: str) -> Rebuilt:
        """The model for a missing group, which must have been observed before its outage. Changes nothing."""
        mark = self.outages[group]
        sound = {
            name: track
            for name, track in self.tracks.items()
            if corrfl_alone(self.recipe) or not mark.strayed(name, track, self.observed_min)
        }
        outage = mark.outage(group, sound)
        rebuilders = {"corrfl": mark.model, "peer_delta": PeerDelta(), **self.extra}
        candidates = {"frozen": outage.frozen.weights}
        for name, rebuilder in rebuilders.items():
            candidates[name] = np.asarray(rebuilder.rebuild(outage), np.float32)
            if candidates[name].shape != outage.frozen.weights.shape:
                raise ValueError(
                    f"{name} rebuilt {candidates[name].shape}, not {outage.frozen.weights.shape}"
                )
        return blend(self.recipe, candidates, mark.groups[group].record, mark.observed_min, self.observed_min)

    def status(self) -> Status:
        losses, correlations = self.corrfl.autoencoder.last_step()
        records = {name: self.rehearsal.record(name) for name in self.tracks}
        share = {name: share_of(self.recipe, record) for name, record in records.items()}
        coverage = {name: record.coverage(share[name]) for name, record in records.items()}
        return Status(losses, correlations, coverage, share, self.corrfl.autoencoder.steps)


def train(rooms: Sequence[Rebuilding]) -> None:
    """One training step for each room that has observed something since its last."""
    learn([lesson for room in rooms if (lesson := room.corrfl.lesson()) is not None])
