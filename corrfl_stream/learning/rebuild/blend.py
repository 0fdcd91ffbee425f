"""What to publish: CorrFL and peer delta in the shares that rehearsal found best, or else frozen weights."""

from dataclasses import dataclass

from corrfl_stream.learning.arrays import Weights
from corrfl_stream.learning.fedavg import implausible
from corrfl_stream.learning.presets import PRESETS
from corrfl_stream.learning.rebuild.rehearsal import RehearsalScore
from corrfl_stream.learning.recipe import Recipe

LEAST_COVERAGE = 0.1
"""Unrelated groups reach a few hundredths by chance."""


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


def corrfl_alone(recipe: Recipe) -> bool:
    return recipe.method == "corrfl" or not PRESETS[recipe.preset].blends


def share_of(recipe: Recipe, score: RehearsalScore) -> float:
    return 1.0 if corrfl_alone(recipe) else score.best_share()


def blend(
    recipe: Recipe, candidates: dict[str, Weights], score: RehearsalScore, began_min: int, now_min: int
) -> Rebuilt:
    """The times are the room's observed minutes, at the start of the outage and now."""
    share, frozen = share_of(recipe, score), candidates["frozen"]
    coverage, corrfl, peer_delta = score.coverage(share), candidates["corrfl"], candidates["peer_delta"]
    if corrfl_alone(recipe):
        published = corrfl
    else:
        # The less that rehearsal could account for, the less far it is safe to go from the frozen weights.
        trust = max(coverage, 0) ** 0.5
        published = frozen + trust * (share * corrfl + (1 - share) * peer_delta - frozen)
    if now_min < recipe.warmup_min:
        fallback = "the warm-up has not passed"
    # Checked at twice its distance, so that no node is ever refused for having taken it up.
    elif reason := implausible(recipe, 2 * published - frozen, frozen, 1):
        fallback = f"the rebuilt model is unfit: {reason}"
    elif not corrfl_alone(recipe) and coverage < LEAST_COVERAGE:
        fallback = "rehearsal has shown no gain over the frozen weights"
    elif not corrfl_alone(recipe) and score.is_far(published - frozen, now_min - began_min):
        fallback = "the rebuilt model lies far outside what was rehearsed"
    else:
        return Rebuilt(published, candidates, share, coverage, None)
    return Rebuilt(frozen, candidates, 0.0, coverage, fallback)
