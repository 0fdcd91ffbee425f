"""What to publish: CorrFL and peer delta in the shares that rehearsal found best, or else frozen weights."""

from dataclasses import dataclass

import numpy as np

from corrfl_stream.learning.arrays import Weights
from corrfl_stream.learning.fedavg import implausible
from corrfl_stream.learning.recipe import Recipe
from corrfl_stream.learning.rehearsal import Record


@dataclass(frozen=True, eq=False)
class Rebuilt:
    published: Weights
    candidates: dict[str, Weights]
    """`frozen`, `corrfl`, `peer_delta`, and any extra rebuilder's."""
    share: float
    """CorrFL's share of `published`; 0 in a fall-back."""
    coverage: float
    fallback: str | None
    """Why the frozen weights were published, if they were."""


def corrfl_alone(recipe: Recipe) -> bool:
    return recipe.method == "corrfl" or recipe.preset == "paper"


def share_of(recipe: Recipe, record: Record) -> float:
    return 1.0 if corrfl_alone(recipe) else record.best_share()


def blend(recipe: Recipe, candidates: dict[str, Weights], record: Record, fallback: str | None) -> Rebuilt:
    """`fallback` is a reason already known for publishing the frozen weights."""
    share = share_of(recipe, record)
    coverage, frozen = record.coverage(share), candidates["frozen"]
    published = np.float32(share) * candidates["corrfl"] + np.float32(1 - share) * candidates["peer_delta"]
    if fallback is None and (reason := implausible(recipe, published, frozen, 1)):
        fallback = f"the rebuilt model is unfit: {reason}"
    if fallback is None and not corrfl_alone(recipe) and coverage <= 0:
        fallback = "rehearsal has shown no gain over the frozen weights"
    if fallback is not None:
        return Rebuilt(frozen, candidates, 0.0, coverage, fallback)
    return Rebuilt(published, candidates, share, coverage, None)
