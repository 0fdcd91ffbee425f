"""The default CorrFL: the autoencoder learns how the groups' weights change together.

A view is one hidden unit's change in a group: a value for each input column, and one for its output weight.
All 16 units share the coders, which keeps them small. They are trained on pooled units, because single units
drift apart between groups while their sum, which makes the forecast, does not.
"""

import zlib
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from corrfl_schemas.sensing import DAY_MIN
from corrfl_stream.arrays import Weights
from corrfl_stream.learning.rebuild.autoencoder import LATENT, Autoencoder, Form, TrainingBatch, seeded
from corrfl_stream.learning.rebuild.progress import without
from corrfl_stream.learning.rebuild.units import pooled
from corrfl_stream.learning.rebuilder import UNITS, Observation, OutageSoFar
from corrfl_stream.learning.recipe import Recipe

FORM = Form(rate=0.01, averaged=True)
KEPT_STEPS = 256
"""How many past steps the batches are drawn from."""
REFILL_STEPS = 24
"""When the groups change, a trained autoencoder waits for this many new steps, lest it overfit to a few."""
WINDOWS = 16
"""The number of time windows in a batch. Each gives two samples, one for each pool of units."""
LONGEST_WINDOW_STEPS = 16
LONGEST_WAIT_MIN = 4 * DAY_MIN
"""How long training waits for a missing group."""


@dataclass
class Quorum:
    """The groups that CorrFL trains on. As in the paper, it learns only from steps that hold them all.

    Otherwise the peers' encoders would drift away from the missing group's decoder. A group that stays away
    is left out in the end, so that the others can go on learning.
    """

    step_min: int
    groups: tuple[str, ...] = ()
    waited_min: int = 0

    def is_met(self, up: Collection[str]) -> bool:
        """Note one step, and return whether to learn from it. Only then may `groups` have changed."""
        known, present = set(self.groups), set(up)
        self.waited_min = 0 if known <= present else self.waited_min + self.step_min
        if len(present) > 1 and (present - known or self.waited_min > LONGEST_WAIT_MIN):
            self.groups, self.waited_min = tuple(sorted(present)), 0
        return len(present) > 1 and not self.waited_min

    def forget(self, group: str) -> None:
        """A retired group is not waited for."""
        self.groups = tuple(name for name in self.groups if name != group)


def tied_start(rows: tuple[str, ...], seed: int) -> list[Weights]:
    """A random encoder in which a row depends only on its name, and a decoder that mirrors it.

    Columns of the same name thus start with the same code in every view. Training may make them differ.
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
    """A ring buffer, (views, KEPT_STEPS, 2, width), of the running sums of the pooled changes."""
    steps: int = 0
    """The number of steps written to the ring since the groups last changed."""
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
