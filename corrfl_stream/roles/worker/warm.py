"""Starting a room from what a backtest learned. Groups are matched by their channels, never by name."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, is_dataclass
from typing import Any, Protocol, TypeVar

import numpy as np

from corrfl_schemas.control import Roster
from corrfl_stream.learning.arrays import Floats
from corrfl_stream.learning.fedavg import fedavg
from corrfl_stream.learning.forecast import scaling
from corrfl_stream.learning.forecast.features import READINGS
from corrfl_stream.learning.forecast.learner import NodeLearner
from corrfl_stream.learning.forecast.network import BATCHES
from corrfl_stream.learning.rebuild.track import Track
from corrfl_stream.learning.recipe import Recipe
from corrfl_stream.roles.worker.cohort import Cohort

log = logging.getLogger(__name__)

UNCLAIMED = "saved/"
"""Before the name of a saved group that no live group has matched yet. No live name has a slash."""
BORROWED_VALUES = 1440
"""A borrowed scaling counts as a day's values, so that the node's own soon outweigh it."""

State = TypeVar("State")


@dataclass(frozen=True)
class Seed:
    """One group's nodes, as they were left. Nothing writes to it, so partitions can share it."""

    group: str
    channels: tuple[str, ...]
    learners: dict[str, NodeLearner]

    def sprout(self, node: str, learner: NodeLearner) -> None:
        """Give a new learner what was learned, but none of the old readings, which are no longer recent."""
        kin = [self.learners[node]] if node in self.learners else list(self.learners.values())
        learner.weights = fedavg([other.weights for other in kin])
        learner.adam[:] = np.mean([other.adam for other in kin], axis=0)
        learner.counters[BATCHES] = max(other.batches for other in kin)
        features, saved = learner.features, kin[0].features
        features.past[:], features.signals[:, READINGS] = saved.past, saved.signals[:, READINGS]
        features.moments[:] = saved.moments if node in self.learners else _pooled(kin)


def _pooled(learners: Sequence[NodeLearner]) -> Floats:
    each = np.array([learner.features.moments for learner in learners])
    moments: Floats = each.mean(axis=0)
    moments[scaling.VARIANCE] += each[:, scaling.MEAN].var(axis=0)
    moments[scaling.COUNT] = np.minimum(moments[scaling.COUNT], BORROWED_VALUES)
    return moments


def sow(seeds: Sequence[Seed], cohort: Cohort, recipe: Recipe, roster: Roster, group: str) -> None:
    """Add the group's new nodes to its cohort, warm, if a seed has its channels."""
    members, running = roster.groups[group], [learner.weights for learner in cohort.learners.values()]
    seed = next((seed for seed in seeds if seed.channels == members.channels), None)
    if seed is None:
        if not running:
            saved = "; ".join(", ".join(seed.channels) for seed in seeds) or "no room of that name"
            channels = ", ".join(members.channels)
            log.warning("%s: %s (%s) starts cold: the file has %s", roster.room, group, channels, saved)
        return
    for node, interval_min in members.nodes.items():
        if node not in cohort.learners:
            learner = NodeLearner.start(recipe, members.channels, interval_min, roster.label_interval_min)
            seed.sprout(node, learner)
            # A group that is already running knows more than its seed.
            learner.weights = fedavg(running) if running else learner.weights
            cohort.learners[node], cohort.dispatched_batches[node] = learner, learner.batches


class _Rebuilding(Protocol):
    """Workers import this module, and must not import torch with it."""

    tracks: dict[str, Track]


def claim(rebuilding: _Rebuilding, group: str, columns: tuple[str, ...]) -> bool:
    """Give a live group's name to the saved group with the same inputs, if there is one."""
    for name, track in rebuilding.tracks.items():
        if name.startswith(UNCLAIMED) and track.view.columns == columns:
            renamed(rebuilding, {name: group})
            return True
    return False


def renamed(state: State, names: Mapping[str, str]) -> State:
    """The state with its groups renamed, wherever a name is a key or a value. Dataclasses change in place."""
    value: Any = state
    if isinstance(value, str):
        value = names.get(value, value)
    elif isinstance(value, dict):
        value = {renamed(key, names): renamed(item, names) for key, item in value.items()}
    elif type(value) in (list, tuple):
        value = type(value)(renamed(item, names) for item in value)
    elif is_dataclass(value):
        vars(value).update({field: renamed(item, names) for field, item in vars(value).items()})
    return value  # type: ignore[no-any-return]
