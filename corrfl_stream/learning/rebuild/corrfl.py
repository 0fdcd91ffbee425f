"""The default CorrFL: the autoencoder learns how the groups' weights change together.

A view is one hidden unit's change in a group: a value for each input column, and one for its output weight.
All 16 units share the coders, which keeps them small. They are trained on pooled units, because single units
drift apart between groups while their sum, which makes the forecast, does not.
"""

import zlib
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from corrfl_stream.arrays import Weights
from corrfl_stream.learning.rebuild.autoencoder import LATENT, Autoencoder, Form, TrainingBatch, seeded
from corrfl_stream.learning.rebuild.by_group import without
from corrfl_stream.learning.rebuild.quorum import Quorum
from corrfl_stream.learning.rebuild.units import pooled
from corrfl_stream.learning.rebuilder import UNITS, Observation, OutageSoFar
from corrfl_stream.learning.recipe import Recipe

FORM = Form(rate=0.01, averaged=True)
KEPT_STEPS = 256
REFILL_STEPS = 24
WINDOWS = 16
"""Stretches of time in a batch. Each gives two samples."""
LONGEST_WINDOW_STEPS = 16


def tied_start(rows: tuple[str, ...], seed: int) -> list[Weights]:
    """A random encoder in which a row depends only on its name, and a decoder that mirrors it.

    So columns of the same name start with the same code in every view. Training is free to part them.
    """
    codes = [seeded(seed, zlib.crc32(row.encode())).normal(0, LATENT**-0.5, LATENT) for row in rows]
    encoder = np.array(codes, np.float32)
    return [encoder, encoder.T * np.float32(0.5)]


@dataclass(frozen=True, eq=False)
class ChangeModel:
    """The autoencoder as it stood at one moment."""

    encoders: dict[str, Weights]
    decoders: dict[str, Weights]
    kind: Literal["changes"] = "changes"

    def rebuild(self, outage: OutageSoFar) -> Weights:
        peers = [name for name in outage.peers if name in self.encoders]
        if not peers or outage.group not in self.decoders:
            return outage.frozen.weights
        codes = [outage.changes[name].reshape(-1, UNITS).T @ self.encoders[name] for name in peers]
        change: Weights = (np.mean(codes, 0) @ self.decoders[outage.group]).T.ravel()
        return outage.frozen.weights + change

    def without(self, group: str) -> "ChangeModel":
        return ChangeModel(without(self.encoders, group), without(self.decoders, group))


@dataclass(eq=False)
class CorrFL:
    seed: int
    autoencoder: Autoencoder
    quorum: Quorum
    totals: Weights = field(default_factory=lambda: np.zeros(0, np.float32))
    """(views, KEPT_STEPS, 2, width), a ring: the pooled changes summed up to each step."""
    steps: int = 0
    """Written to the ring since the groups last changed."""
    batch_due: bool = False
    kind: Literal["changes"] = "changes"

    @classmethod
    def start(cls, recipe: Recipe) -> "CorrFL":
        return cls(recipe.seed, Autoencoder(FORM), Quorum(recipe.step_min))

    def observe(self, observation: Observation) -> None:
        before = self.quorum.groups
        if not self.quorum.is_met(observation.changes):
            return
        views = {name: observation.views[name] for name in self.quorum.groups}
        width = max(len(view.rows) for view in views.values())
        if self.quorum.groups != before:
            self.totals = np.zeros((len(views), KEPT_STEPS, 2, width), np.float32)
            self.steps, self.batch_due = 0, False
        elif width < self.totals.shape[-1]:
            # The widest group has retired.
            self.totals = self.totals[..., :width].copy()
        changes = [pooled(observation.changes[name], view.weights) for name, view in views.items()]
        if not any(change.any() for change in changes):
            return
        self.steps += 1
        newest = self.totals[:, self.steps % KEPT_STEPS]
        newest[:] = self.totals[:, (self.steps - 1) % KEPT_STEPS]
        for total, change in zip(newest, changes, strict=True):
            total[:, : change.shape[1]] += change
        # When the groups change, the first few steps would overwrite all that a trained autoencoder knows.
        self.batch_due = self.steps >= min(self.autoencoder.steps, REFILL_STEPS)
        if self.batch_due and tuple(views) != tuple(self.autoencoder.sizes):
            self.autoencoder.set_views({name: tied_start(v.rows, self.seed) for name, v in views.items()})

    def forget(self, group: str) -> None:
        if group in self.quorum.groups:
            self.totals = np.delete(self.totals, self.quorum.groups.index(group), axis=0)
        self.quorum.forget(group)
        self.autoencoder.forget(group)
        self.batch_due = False

    def next_batch(self) -> TrainingBatch | None:
        """A batch of changes over random windows of the past, if a step has arrived since the last."""
        if not self.batch_due:
            return None
        self.batch_due = False
        kept = min(self.steps, KEPT_STEPS - 1)
        length, place = seeded(self.seed, self.autoencoder.steps).random((2, WINDOWS))
        lengths = (min(kept, LONGEST_WINDOW_STEPS) ** length).astype(int)
        ends = self.steps - (place * (kept - lengths + 1)).astype(int)
        batch = self.totals[:, ends % KEPT_STEPS] - self.totals[:, (ends - lengths) % KEPT_STEPS]
        # Nodes learn ten times faster on their first day than later, and every window should count alike.
        batch /= np.sqrt(np.square(batch).mean((0, 2, 3), keepdims=True)) + 1e-9
        return TrainingBatch(self.autoencoder, batch.reshape(len(batch), 2 * WINDOWS, -1))

    def model(self) -> ChangeModel:
        return ChangeModel(*self.autoencoder.matrices())
