"""What to publish: CorrFL and peer delta in the shares that rehearsal found best, or else frozen weights."""

import math
from collections.abc import Mapping

from corrfl_stream.arrays import Weights
from corrfl_stream.learning.fedavg import implausible
from corrfl_stream.learning.presets import PRESETS
from corrfl_stream.learning.rebuild.outage_start import OutageStart
from corrfl_stream.learning.rebuild.peer_delta import peer_delta
from corrfl_stream.learning.rebuild.progress import Progress
from corrfl_stream.learning.rebuild.score import RehearsalScore
from corrfl_stream.learning.recipe import Recipe

LEAST_COVERAGE = 0.1
"""Unrelated groups reach a few hundredths by chance."""


def corrfl_alone(recipe: Recipe) -> bool:
    return recipe.method == "corrfl" or not PRESETS[recipe.preset].blends


def share_of(recipe: Recipe, score: RehearsalScore) -> float:
    return 1.0 if corrfl_alone(recipe) else score.best_share()


def blend(start: OutageStart, group: str, peers: Mapping[str, Progress]) -> Weights:
    """The peers' recent change is taken whole, and their older change as far as rehearsal bore it out.

    Most of the gain is in following the last hours, while the errors of the days before only add up.
    """
    score = start.groups[group].score
    share = score.best_share()
    outage = start.so_far(group, peers, discount=1 - math.sqrt(max(score.coverage(share), 0)))
    by_peers = peer_delta(outage)
    return by_peers + share * (start.model.rebuild(outage) - by_peers)


def unfit(recipe: Recipe, frozen: Weights, model: Weights, now_min: int) -> str | None:
    """Why the frozen weights should be published in any model's place. `now_min` counts observed minutes."""
    if now_min < recipe.warmup_min:
        return "the warm-up has not passed"
    # Checked at twice its distance, so that no node is ever refused for having taken it up.
    if reason := implausible(recipe, 2 * model - frozen, frozen, 1):
        return f"the rebuilt model is unfit: {reason}"
    return None


def unsafe(recipe: Recipe, start: OutageStart, group: str, model: Weights, now_min: int) -> str | None:
    """As `unfit`, with the reasons that rehearsal adds."""
    frozen, score = start.groups[group].view.weights, start.groups[group].score
    if reason := unfit(recipe, frozen, model, now_min):
        return reason
    if corrfl_alone(recipe):
        return None
    if score.coverage(score.best_share()) < LEAST_COVERAGE:
        return "rehearsal has shown no gain over the frozen weights"
    if score.is_far(model - frozen, now_min - start.observed_min):
        return "the rebuilt model lies far outside what was rehearsed"
    return None
