"""One room's rebuilding at the trainer: train CorrFL, rehearse, and rebuild whichever group goes missing.

What is published is a blend of CorrFL and peer delta, in the shares that did best in rehearsal. Where that
cannot be trusted, the group's frozen weights are published.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from corrfl_stream.arrays import Weights
from corrfl_stream.learning.paper.corrfl import PaperCorrFL
from corrfl_stream.learning.presets import PRESETS
from corrfl_stream.learning.rebuild.autoencoder import learn
from corrfl_stream.learning.rebuild.corrfl import CorrFL
from corrfl_stream.learning.rebuild.outage_start import OutageStart
from corrfl_stream.learning.rebuild.peer_delta import peer_delta
from corrfl_stream.learning.rebuild.peer_rebuilding import AutoencoderStatus, PeerRebuilding, Rebuilt, unfit
from corrfl_stream.learning.rebuild.progress import Progress
from corrfl_stream.learning.rebuild.rehearsal import Rehearsal
from corrfl_stream.learning.rebuild.score import RehearsalScore
from corrfl_stream.learning.rebuild.tensors import device_name
from corrfl_stream.learning.rebuilder import Observation, OutageSoFar, Rebuilder
from corrfl_stream.learning.recipe import Recipe

LEAST_COVERAGE = 0.1
"""With less than this in rehearsal, nothing is rebuilt. Unrelated groups reach a few hundredths by chance."""
CORRFL_OF_PRESET: dict[str, type[CorrFL | PaperCorrFL]] = {"default": CorrFL, "paper": PaperCorrFL}


@dataclass(eq=False, kw_only=True)
class Rebuilding(PeerRebuilding):
    has_autoencoder = True

    corrfl: CorrFL | PaperCorrFL
    rehearsal: Rehearsal = field(default_factory=Rehearsal)
    extra: dict[str, Rebuilder] = field(default_factory=dict)
    """Further rebuilders by name, which are scored beside the built-in ones but never stored or published."""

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
            self.rehearsal.leave_out(group)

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


def corrfl_alone(recipe: Recipe) -> bool:
    return recipe.method == "corrfl" or not PRESETS[recipe.preset].blends


def share_of(recipe: Recipe, score: RehearsalScore) -> float:
    return 1.0 if corrfl_alone(recipe) else score.best_share


def blend(start: OutageStart, group: str, peers: Mapping[str, Progress]) -> Weights:
    """Blend both methods, from all the peers' recent change and the older change that rehearsal supports.

    Most of the gain is in following the last hours, while the errors of the days before only add up.
    """
    score = start.groups[group].score
    share = score.best_share
    outage = start.so_far(group, peers, discount=1 - math.sqrt(max(score.coverage(share), 0)))
    by_peers = peer_delta(outage)
    return by_peers + share * (start.model.rebuild(outage) - by_peers)


def unsafe(recipe: Recipe, start: OutageStart, group: str, model: Weights, now_min: int) -> str | None:
    """Like `unfit`, with the further reasons that the rehearsals give."""
    frozen, score = start.groups[group].view.weights, start.groups[group].score
    if reason := unfit(recipe, frozen, model, now_min):
        return reason
    if corrfl_alone(recipe):
        return None
    if score.coverage(score.best_share) < LEAST_COVERAGE:
        return "rehearsal has shown no gain over the frozen weights"
    if score.is_far(model - frozen, now_min - start.observed_min):
        return "the rebuilt model lies far outside what was rehearsed"
    return None


def train(rooms: Sequence[Rebuilding]) -> None:
    """Take one training step for each room that has observed something since its last."""
    learn([batch for room in rooms if (batch := room.corrfl.next_batch()) is not None])
