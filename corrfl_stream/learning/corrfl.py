"""The default CorrFL: the autoencoder learns how the groups' weights change together.

A sample is one hidden unit's recent change, in every group at once; a view is that unit's weights in one
group, its output weight included. All 16 units share the coders, which keeps them small and gives 16 times
the samples.
"""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from corrfl_stream.learning.arrays import Weights
from corrfl_stream.learning.autoencoder import Autoencoder, Form, Lesson
from corrfl_stream.learning.rebuilder import UNITS, Observation, Outage
from corrfl_stream.learning.recipe import Recipe

FORM = Form(hidden=(), rate=0.01, averaged=True)
SPANS_MIN = (40, 160, 640, 2560)
"""A batch holds the change over each of these spans, as a sum in which older steps fade."""


@dataclass(frozen=True, eq=False)
class ChangeModel:
    """The autoencoder as it stood at one moment."""

    encoders: dict[str, Weights]
    decoders: dict[str, Weights]
    kind: Literal["changes"] = "changes"

    def rebuild(self, outage: Outage) -> Weights:
        peers = [name for name in outage.peers if name in self.encoders]
        if not peers or outage.group not in self.decoders:
            return outage.frozen.weights
        codes = [outage.changes[name].reshape(-1, UNITS).T @ self.encoders[name] for name in peers]
        change: Weights = (sum(codes) / len(codes) @ self.decoders[outage.group]).T.ravel()
        return outage.frozen.weights + change


@dataclass(eq=False)
class CorrFL:
    step_min: int
    autoencoder: Autoencoder
    views: tuple[str, ...] = ()
    recent: Weights = field(default_factory=lambda: np.zeros(0, np.float32))
    """(views, spans, units, width)"""
    fresh: bool = False
    kind: Literal["changes"] = "changes"

    @classmethod
    def start(cls, recipe: Recipe) -> "CorrFL":
        return cls(recipe.step_min, Autoencoder(FORM, recipe.seed))

    def observe(self, observation: Observation) -> None:
        views = tuple(sorted(observation.views))
        if views != self.views:
            for name in views:
                if name not in self.autoencoder.coders:
                    self.autoencoder.add_view(name, len(observation.views[name].rows))
            # Every view of a sample must cover the same stretch of time.
            self.views = views
            self.recent = np.zeros((len(views), len(SPANS_MIN), UNITS, self.autoencoder.width), np.float32)
        self.recent *= np.exp(-self.step_min / np.array(SPANS_MIN, np.float32))[:, None, None]
        for recent, name in zip(self.recent, views, strict=True):
            change = observation.changes[name].reshape(-1, UNITS)
            recent[:, :, : len(change)] += change.T
        self.fresh = len(views) > 1

    def lesson(self) -> Lesson | None:
        """The batch for what has arrived since the last one, if there is anything to learn."""
        if not self.fresh:
            return None
        self.fresh = False
        rms = np.sqrt(np.einsum("vsuw,vsuw->s", self.recent, self.recent) / self.recent[:, 0].size)
        if rms.min() < 1e-7:
            return None
        batch = self.recent / rms[:, None, None]
        return Lesson(self.autoencoder, self.views, batch.reshape(len(self.views), -1, batch.shape[-1]))

    def model(self) -> ChangeModel:
        return ChangeModel(*self.autoencoder.matrices())

    def rebuild(self, outage: Outage) -> Weights:
        return self.model().rebuild(outage)
