"""Rehearsal: hide a group that is present, rebuild it, and compare with the weights that really came.

A rehearsal and a real outage both rebuild from a `Mark`, with the autoencoder as it stood then. So a
rehearsal is scored only on changes that its autoencoder has never seen.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
from pydantic import Field

from corrfl_stream.learning.arrays import Floats, Weights
from corrfl_stream.learning.corrfl import ChangeModel
from corrfl_stream.learning.paper_corrfl import PaperModel
from corrfl_stream.learning.rebuilder import Outage, View
from corrfl_stream.learning.track import Track

Model = Annotated[ChangeModel | PaperModel, Field(discriminator="kind")]

MEMORY_CHECKS = 100


@dataclass(frozen=True, eq=False)
class Standing:
    """Where one group stood."""

    view: View
    learned: Floats
    dispatches: int


@dataclass(frozen=True, eq=False)
class Mark:
    """The room at the start of an outage, real or rehearsed."""

    model: Model
    groups: dict[str, Standing]

    @classmethod
    def of(cls, model: Model, tracks: Mapping[str, Track]) -> "Mark":
        return cls(
            model, {name: Standing(t.view, t.learned.copy(), t.dispatches) for name, t in tracks.items()}
        )

    def change(self, group: str, track: Track) -> Weights:
        """What a group has learned since. One that joined later has learned all of it since."""
        before = self.groups[group].learned if group in self.groups else 0
        return (track.learned - before).astype(np.float32)

    def outage(self, group: str, tracks: Mapping[str, Track]) -> Outage:
        dispatches = {
            name: track.dispatches - (self.groups[name].dispatches if name in self.groups else 0)
            for name, track in tracks.items()
            if name != group
        }
        # A peer that missed most of the outage would only water down the others.
        most = max(dispatches.values(), default=0)
        peers = [name for name, count in dispatches.items() if count and 2 * count >= most]
        return Outage(
            group,
            self.groups[group].view,
            {name: tracks[name].view for name in peers},
            {name: self.change(name, tracks[name]) for name in peers},
        )


@dataclass(eq=False)
class Record:
    """How one group's rehearsals went."""

    products: Floats = field(default_factory=lambda: np.zeros((3, 3)))
    """Fading sums of the dot products between three changes: the real one, CorrFL's and peer delta's."""
    checks: int = 0

    def add(self, real: Weights, corrfl: Weights, peer_delta: Weights) -> None:
        changes = np.array([real, corrfl, peer_delta], np.float64)
        products = changes @ changes.T
        if np.isfinite(products).all() and products[0, 0] > 0:
            self.products = self.products * (1 - 1 / MEMORY_CHECKS) + products / np.sqrt(products[0, 0])
            self.checks += 1

    def coverage(self, share: float) -> float:
        """The part of the real change, by squared distance, that a blend made up. Frozen weights score 0."""
        if not self.checks:
            return 0.0
        miss = np.array([1, -share, share - 1])
        return max(-1.0, float(1 - miss @ self.products @ miss / self.products[0, 0]))

    def best_share(self) -> float:
        """CorrFL's share of the blend that came closest: least squares, kept between 0 and 1."""
        apart, left = np.array([0, 1, -1]), np.array([1, 0, -1])
        square = apart @ self.products @ apart
        return min(1.0, max(0.0, float(left @ self.products @ apart / square))) if square > 0 else 0.0
