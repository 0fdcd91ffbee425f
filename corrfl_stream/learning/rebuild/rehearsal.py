"""Rehearsal: hide a group that is present, rebuild it, and compare with the weights that really came.

A rehearsal and a real outage both rebuild from an `OutageStart`, with the autoencoder as it stood then. So a
rehearsal is scored only on changes that its autoencoder has never seen.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from corrfl_stream.learning.arrays import Floats, Weights
from corrfl_stream.learning.paper.corrfl import PaperModel
from corrfl_stream.learning.rebuild.by_group import without
from corrfl_stream.learning.rebuild.corrfl import ChangeModel
from corrfl_stream.learning.rebuild.peer_delta import peer_delta
from corrfl_stream.learning.rebuild.progress import Progress
from corrfl_stream.learning.rebuild.units import matched, pooled
from corrfl_stream.learning.rebuilder import OutageSoFar, View

Model = ChangeModel | PaperModel

CHECK_EVERY_MIN = 160
LONGEST_REHEARSAL_MIN = 2880
MEMORY_CHECKS = 36
REACH_MEMORY_CHECKS = 200
"""Longer, so that a quiet week does not make a working day look far-fetched."""
FAR_RATIO = 3.0
"""A change this many times the largest that was rehearsed is not to be trusted."""


@dataclass(frozen=True, eq=False)
class RehearsalScore:
    """How one group's rehearsals went."""

    products: Floats = field(default_factory=lambda: np.zeros((3, 3)))
    """Fading sums of the dot products between three changes: the real one, CorrFL's and peer delta's."""
    reach: float = 0.0
    """The length of the largest real change, fading."""

    def after(
        self, frozen: Weights, real: Weights, by_corrfl: Weights, by_peers: Weights
    ) -> "RehearsalScore":
        """The last three are changes from `frozen`. They are compared pooled, as the forecast feels them."""
        changes = np.array([pooled(c, frozen).ravel() for c in (real, by_corrfl, by_peers)], np.float64)
        products = changes @ changes.T
        if not np.isfinite(products).all() or products[0, 0] == 0:
            return self
        # Weighted between counting every check alike and letting the first day's large changes rule.
        return RehearsalScore(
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
class GroupAtStart:
    """Where one group stood."""

    view: View
    learned: Floats
    dispatches: int
    score: RehearsalScore = field(default_factory=RehearsalScore)


@dataclass(frozen=True, eq=False)
class OutageStart:
    """The room at the start of an outage, real or rehearsed."""

    observed_min: int
    model: Model
    groups: dict[str, GroupAtStart]

    def without(self, group: str) -> "OutageStart":
        return OutageStart(self.observed_min, self.model.without(group), without(self.groups, group))

    def change(self, group: str, progress: Progress) -> Weights:
        """What a group has learned since. One that joined later has learned all of it since."""
        before = self.groups[group].learned if group in self.groups else 0
        return (progress.learned - before).astype(np.float32)

    def strayed(self, group: str, progress: Progress, now_min: int) -> bool:
        """Whether a peer has since changed far more than it had ever been seen to."""
        then = self.groups.get(group)
        return then is not None and then.score.is_far(
            self.change(group, progress), now_min - self.observed_min
        )

    def so_far(self, group: str, peers: Mapping[str, Progress]) -> OutageSoFar:
        then = {
            name: self.groups.get(name) or GroupAtStart(t.view, t.learned, 0) for name, t in peers.items()
        }
        dispatches = {name: peers[name].dispatches - then[name].dispatches for name in peers if name != group}
        # A peer that missed most of the outage would only water down the others.
        most = max(dispatches.values(), default=0)
        names = [name for name, count in dispatches.items() if count and 2 * count >= most]
        frozen = self.groups[group].view
        changes = {name: matched(self.change(name, peers[name]), then[name].view, frozen) for name in names}
        return OutageSoFar(group, frozen, {name: peers[name].view for name in names}, changes)


@dataclass(eq=False)
class Rehearsal:
    """Every group's rehearsed outage runs at once, from one start. When it ends, the next begins."""

    start: OutageStart | None = None
    checked_min: int = 0
    excused: list[str] = field(default_factory=list)
    scores: dict[str, RehearsalScore] = field(default_factory=dict)

    def score(self, group: str) -> RehearsalScore:
        return self.scores.get(group) or RehearsalScore()

    def start_outage(self, observed_min: int, model: Model, progress: Mapping[str, Progress]) -> OutageStart:
        groups = {
            g: GroupAtStart(t.view, t.learned.copy(), t.dispatches, self.score(g))
            for g, t in progress.items()
        }
        return OutageStart(observed_min, model, groups)

    def excuse(self, group: str) -> None:
        """A group that really went missing learned less than its peers, so it sits this rehearsal out."""
        if self.start is not None:
            self.excused = sorted({*self.excused, group})

    def forget(self, group: str) -> None:
        self.start = self.start.without(group) if self.start else None
        self.excused = [name for name in self.excused if name != group]
        self.scores = without(self.scores, group)

    def advance(self, observed_min: int, up: Mapping[str, Progress], model: Callable[[], Model]) -> None:
        """`model` copies the autoencoder from the device, so it is called only to begin a rehearsal."""
        if observed_min - self.checked_min < CHECK_EVERY_MIN:
            return
        self.checked_min = observed_min
        if self.start is not None:
            self._check(self.start, up)
        # A young room's rehearsals are short, as its autoencoder soon outgrows the copy.
        began_min = self.start.observed_min if self.start else 0
        if observed_min - began_min >= min(LONGEST_REHEARSAL_MIN, began_min // 2):
            self.start, self.excused = self.start_outage(observed_min, model(), up), []

    def _check(self, start: OutageStart, up: Mapping[str, Progress]) -> None:
        for name, progress in up.items():
            if name in start.groups and name not in self.excused and (outage := start.so_far(name, up)).peers:
                frozen = outage.frozen.weights
                rebuilt = start.model.rebuild(outage) - frozen, peer_delta(outage) - frozen
                self.scores[name] = self.score(name).after(frozen, start.change(name, progress), *rebuilt)
