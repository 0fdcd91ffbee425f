"""One room's rebuilding at the trainer: train CorrFL, rehearse, and rebuild whichever group goes missing."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from corrfl_stream.arrays import Weights
from corrfl_stream.learning.paper.corrfl import PaperCorrFL
from corrfl_stream.learning.rebuild.autoencoder import learn
from corrfl_stream.learning.rebuild.blend import blend, corrfl_alone, share_of, unsafe
from corrfl_stream.learning.rebuild.corrfl import CorrFL
from corrfl_stream.learning.rebuild.outage_start import OutageStart
from corrfl_stream.learning.rebuild.peer_delta import peer_delta
from corrfl_stream.learning.rebuild.peer_rebuilding import AutoencoderStatus, PeerRebuilding, Rebuilt
from corrfl_stream.learning.rebuild.rehearsal import Rehearsal
from corrfl_stream.learning.rebuild.tensors import device_name
from corrfl_stream.learning.rebuilder import Observation, OutageSoFar, Rebuilder, View
from corrfl_stream.learning.recipe import Recipe

__all__ = ["Rebuilder", "Rebuilding", "Rebuilt", "View", "device_name", "train"]

CORRFL_OF_PRESET: dict[str, type[CorrFL | PaperCorrFL]] = {"default": CorrFL, "paper": PaperCorrFL}


@dataclass(eq=False, kw_only=True)
class Rebuilding(PeerRebuilding):
    has_autoencoder = True

    corrfl: CorrFL | PaperCorrFL
    rehearsal: Rehearsal = field(default_factory=Rehearsal)
    extra: dict[str, Rebuilder] = field(default_factory=dict)
    """More `Rebuilder`s by name, to be scored beside ours. They are neither saved nor published."""

    @classmethod
    def start(cls, recipe: Recipe) -> "Rebuilding":
        return cls(recipe, corrfl=CORRFL_OF_PRESET[recipe.preset].start(recipe))

    def _learn(self, observation: Observation) -> None:
        self.corrfl.observe(observation)
        for rebuilder in self.extra.values():
            rebuilder.observe(observation)
        up = {name: self.progress[name] for name in observation.views}
        self.rehearsal.advance(self.observed_min, up, self.corrfl.model)

    def begin(self, group: str) -> None:
        if group in self.progress and group not in self.outages:
            super().begin(group)
            self.rehearsal.excuse(group)

    def _outage_start(self) -> OutageStart:
        return self.rehearsal.start_outage(self.observed_min, self.corrfl.model(), self.progress)

    def forget(self, group: str) -> None:
        super().forget(group)
        self.rehearsal.forget(group)
        self.corrfl.forget(group)

    def rebuild(self, group: str) -> Rebuilt:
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

    def status(self) -> AutoencoderStatus:
        losses, correlations = self.corrfl.autoencoder.last_step()
        scores = {name: self.rehearsal.score(name) for name in self.progress}
        share = {name: share_of(self.recipe, score) for name, score in scores.items()}
        coverage = {name: score.coverage(share[name]) for name, score in scores.items()}
        return AutoencoderStatus(losses, correlations, coverage, share, device_name())


def train(rooms: Sequence[Rebuilding]) -> None:
    """One training step for each room that has observed something since its last."""
    learn([batch for room in rooms if (batch := room.corrfl.next_batch()) is not None])
