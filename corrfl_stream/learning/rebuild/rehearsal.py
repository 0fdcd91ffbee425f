"""Rehearsal: hide a group that is present, rebuild it, and compare with the weights that really came.

A rehearsal and a real outage both rebuild from a `Mark`, with the autoencoder as it stood then. So a
rehearsal is scored only on changes that its autoencoder has never seen.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
from pydantic import Field

from corrfl_stream.learning.arrays import Floats, Weights
from corrfl_stream.learning.paper.corrfl import PaperModel
from corrfl_stream.learning.rebuild.corrfl import ChangeModel
from corrfl_stream.learning.rebuild.peer_delta import PeerDelta
from corrfl_stream.learning.rebuild.quorum import without
from corrfl_stream.learning.rebuild.track import Track
from corrfl_stream.learning.rebuild.units import matched, pooled
from corrfl_stream.learning.rebuilder import Outage, View

Model = Annotated[ChangeModel | PaperModel, Field(discriminator="kind")]

CHECK_EVERY_MIN = 160
LONGEST_REHEARSAL_MIN = 2880
MEMORY_CHECKS = 36
REACH_MEMORY_CHECKS = 200
"""Longer, so that a quiet week does not make a working day look far-fetched."""
FAR_RATIO = 3.0
"""A change this many times the largest that was rehearsed is not to be trusted."""


@dataclass(frozen=True, eq=False)
class Record:
    """How one group's rehearsals went."""

    products: Floats = field(default_factory=lambda: np.zeros((3, 3)))
    """Fading sums of the dot products between three changes: the real one, CorrFL's and peer delta's."""
    reach: float = 0.0
    """The length of the largest real change, fading."""

    def after(self, frozen: Weights, real: Weights, corrfl: Weights, peer_delta: Weights) -> "Record":
        """The last three are changes from `frozen`. They are compared pooled, as the forecast feels them."""
        changes = np.array([pooled(c, frozen).ravel() for c in (real, corrfl, peer_delta)], np.float64)
        products = changes @ changes.T
        if not np.isfinite(products).all() or products[0, 0] == 0:
            return self
        # Weighted between counting every check alike and letting the first day's large changes rule.
        return Record(
            self.products * (1 - 1 / MEMORY_CHECKS) + products / np.sqrt(products[0, 0]),
            max(self.reach * (1 - 1 / REACH_MEMORY_CHECKS), float(np.linalg.norm(real))),
        )

    def coverage(self, share: float) -> float:
        """The part of the real change, by squared distance, that a blend made up. Frozen weights score 0."""
        if not self.reach:
            return 0.0
        miss = np.array([1, -share, share - 1])
        return max(-1.0, float(1 - miss @ self.products @ miss / self.products[0, 0]))

    def best_share(self) -> float:
        """CorrFL's share of the blend that came closest: least squares, kept between 0 and 1."""
        apart, left = np.array([0, 1, -1]), np.array([1, 0, -1])
        square = apart @ self.products @ apart
        return min(1.0, max(0.0, float(left @ self.products @ apart / square))) if square > 0 else 0.0

    def is_far(self, change: Weights, elapsed_min: int) -> bool:
        """Whether a change lies far outside what was rehearsed. Longer outages are allowed to wander more."""
        allowed = FAR_RATIO * self.reach * math.sqrt(max(1, elapsed_min / LONGEST_REHEARSAL_MIN))
        return 0 < allowed < float(np.linalg.norm(change))


@dataclass(frozen=True, eq=False)
class Standing:
    """Where one group stood."""

    view: View
    learned: Floats
    dispatches: int
    record: Record = field(default_factory=Record)


@dataclass(frozen=True, eq=False)
class Mark:
    """The room at the start of an outage, real or rehearsed."""

    observed_min: int
    model: Model
    groups: dict[str, Standing]

    def without(self, group: str) -> "Mark":
        return Mark(self.observed_min, self.model.without(group), without(self.groups, group))

    def change(self, group: str, track: Track) -> Weights:
        """What a group has learned since. One that joined later has learned all of it since."""
        before = self.groups[group].learned if group in self.groups else 0
        return (track.learned - before).astype(np.float32)

    def strayed(self, group: str, track: Track, now_min: int) -> bool:
        """Whether a peer has since changed far more than it had ever been seen to."""
        then = self.groups.get(group)
        return then is not None and then.record.is_far(self.change(group, track), now_min - self.observed_min)

    def outage(self, group: str, peers: Mapping[str, Track]) -> Outage:
        then = {name: self.groups.get(name) or Standing(t.view, t.learned, 0) for name, t in peers.items()}
        dispatches = {name: peers[name].dispatches - then[name].dispatches for name in peers if name != group}
        # A peer that missed most of the outage would only water down the others.
        most = max(dispatches.values(), default=0)
        names = [name for name, count in dispatches.items() if count and 2 * count >= most]
        frozen = self.groups[group].view
        changes = {name: matched(self.change(name, peers[name]), then[name].view, frozen) for name in names}
        return Outage(group, frozen, {name: peers[name].view for name in names}, changes)


@dataclass(eq=False)
class Rehearsal:
    """Every group's rehearsed outage runs at once, from one mark. When it ends, the next begins."""

    mark: Mark | None = None
    checked_min: int = 0
    excused: list[str] = field(default_factory=list)
    records: dict[str, Record] = field(default_factory=dict)

    def record(self, group: str) -> Record:
        return self.records.get(group) or Record()

    def take_mark(self, observed_min: int, model: Model, tracks: Mapping[str, Track]) -> Mark:
        groups = {
            g: Standing(t.view, t.learned.copy(), t.dispatches, self.record(g)) for g, t in tracks.items()
        }
        return Mark(observed_min, model, groups)

    def excuse(self, group: str) -> None:
        """A group that really went missing learned less than its peers, so it sits this rehearsal out."""
        if self.mark is not None:
            self.excused = sorted({*self.excused, group})

    def forget(self, group: str) -> None:
        self.mark = self.mark.without(group) if self.mark else None
        self.excused = [name for name in self.excused if name != group]
        self.records = without(self.records, group)

    def advance(self, observed_min: int, up: Mapping[str, Track], model: Callable[[], Model]) -> None:
        """`model` copies the autoencoder from the device, so it is called only to begin a rehearsal."""
        if observed_min - self.checked_min < CHECK_EVERY_MIN:
            return
        self.checked_min = observed_min
        if self.mark is not None:
            self._check(self.mark, up)
        # A young room's rehearsals are short, as its autoencoder soon outgrows the copy.
        began_min = self.mark.observed_min if self.mark else 0
        if observed_min - began_min >= min(LONGEST_REHEARSAL_MIN, began_min // 2):
            self.mark, self.excused = self.take_mark(observed_min, model(), up), []

    def _check(self, mark: Mark, up: Mapping[str, Track]) -> None:
        for name, track in up.items():
            if name in mark.groups and name not in self.excused and (outage := mark.outage(name, up)).peers:
                frozen = outage.frozen.weights
                corrfl, peer_delta = mark.model.rebuild(outage) - frozen, PeerDelta().rebuild(outage) - frozen
                real = mark.change(name, track)
                self.records[name] = self.record(name).after(frozen, real, corrfl, peer_delta)
