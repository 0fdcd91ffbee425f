"""The referee: in a replay, stands in for the silent nodes and scores what they could have run.

It cannot foresee an outage, so it runs a shadow of every group from the files all along, a little behind the
trainer. Nothing that it knows goes back to the trainer or the workers.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from corrfl_schemas import topics
from corrfl_schemas.blocks import Labels, Readings
from corrfl_schemas.control import Roster
from corrfl_schemas.messages import Message
from corrfl_schemas.scores import Brief, RefereeReport
from corrfl_stream.learning.arrays import Weights
from corrfl_stream.learning.fedavg import fedavg
from corrfl_stream.learning.forecast.ensemble import mean_forecast
from corrfl_stream.learning.forecast.features import valid_labels
from corrfl_stream.learning.forecast.learner import Forecasts
from corrfl_stream.learning.recipe import Recipe
from corrfl_stream.roles.core.inbox import spread
from corrfl_stream.roles.core.role import Role
from corrfl_stream.roles.core.timing import SILENT_INTERVALS, Moment, Timeouts
from corrfl_stream.roles.referee.outage_score import Trial
from corrfl_stream.roles.worker.cohort import Cohort


@dataclass(frozen=True)
class History:
    """All of a room's readings and labels, in order of time, including those that are withheld."""

    nodes: Mapping[str, Readings]
    labels: Labels


@dataclass
class RefereeRoom:
    recipe: Recipe
    roster: Roster
    closed: int
    told: int
    shadows: dict[str, Cohort] = field(default_factory=dict)
    averaged: dict[str, dict[str, Weights]] = field(default_factory=dict)
    trials: list[Trial] = field(default_factory=list)

    @property
    def frontier(self) -> int:
        return self.closed

    def enrol(self, roster: Roster, moment: Moment, out: list[Message]) -> None:
        self.roster = roster
        for name in roster.groups:
            self.shadows.setdefault(name, Cohort()).enrol(self.recipe, roster, name)

    def take(self, message: Message, moment: Moment, out: list[Message]) -> bool:
        if isinstance(message, Brief):
            self.told = max(self.told, message.time)
            if outage := message.outage:
                trial = next((t for t in self.trials if t.is_about(outage)), None)
                if trial is None and "frozen" in message.models:
                    self.trials.append(trial := Trial(self.roster.room, outage))
                if trial:
                    trial.brief(message, self.recipe.step_min)
        return True

    def advance(self, history: History, out: list[Message]) -> None:
        assert self.roster.replay
        # An outage is noticed some intervals after its start.
        lag_min = SILENT_INTERVALS * max(group.interval_min for group in self.roster.groups.values()) + 2
        until = self.told if self.told >= self.roster.replay.end else self.told - lag_min
        step_min = self.recipe.step_min
        while self.closed < until:
            start = self.closed
            self.closed = stop = min(until, start - start % step_min + step_min)
            self._run(history, start, stop, out)
            if stop % step_min == 0:
                self._average(stop // step_min)
        for trial in [t for t in self.trials if t.outage.end is not None and t.outage.end <= self.closed]:
            self.trials.remove(trial)
            out.append(trial.report(self.closed))

    def _run(self, history: History, start: int, stop: int, out: list[Message]) -> None:
        horizon_min = self.recipe.horizon_min
        labels = valid_labels(
            self.recipe, spread(history.labels.minutes, history.labels.co2, start, stop + horizon_min)
        )
        trials = [trial for trial in self.trials if trial.covers(start, stop).any()]
        made: dict[str, dict[str, Forecasts]] = {}
        for group, cohort in self.shadows.items():
            rivals = [w for t in trials if t.outage.group == group for w in t.in_effect(start).values()]
            made[group] = {
                node: learner.advance(
                    start,
                    spread(history.nodes[node].minutes, history.nodes[node].values, start, stop),
                    labels[: stop - start],
                    np.array(rivals) if rivals else None,
                )
                for node, learner in cohort.learners.items()
                if node in history.nodes
            }
        if not trials:
            return
        means = {
            group: mean_forecast([f.co2 for f in nodes.values()]) for group, nodes in made.items() if nodes
        }
        for trial in trials:
            if trial.outage.group in means:
                means[trial.outage.group][trial.covers(start, stop)] = np.nan
        peers = mean_forecast(list(means.values()))
        first_rival = dict.fromkeys(made, 0)
        for trial in trials:
            group, names = trial.outage.group, list(trial.in_effect(start))
            for node, own in made[group].items():
                models = dict(zip(names, own.rivals[first_rival[group] :], strict=False))
                models |= {"connected": own.co2, "peers": peers, "last_value": own.last_value}
                # A gap in the files themselves withholds nothing, and leaves nothing to score.
                minutes = history.nodes[node].minutes
                withheld = minutes[minutes.searchsorted(trial.outage.start) :]
                if len(withheld):
                    out += trial.score(node, start, int(withheld[0]), models, truth=labels[horizon_min:])
            first_rival[group] += len(names)

    def _average(self, step: int) -> None:
        """What the trainer and the workers do together, without the quantiser between them."""
        for group, cohort in self.shadows.items():
            if earlier := self.averaged.pop(group, None):
                cohort.take_up(fedavg(list(earlier.values())), earlier)
            if len(sent := cohort.dispatch()) > 1 and step % self.recipe.cycle_steps == 0:
                self.averaged[group] = sent

    def reports(self) -> list[Message]:
        progress = RefereeReport(room=self.roster.room, time=self.closed)
        return [*(trial.report(self.closed) for trial in self.trials), progress]


class Referee(Role[RefereeRoom]):
    inputs = (topics.CONTROL, topics.SCORES)
    room_type = RefereeRoom

    def __init__(self, recipe: Recipe, histories: Mapping[str, History]) -> None:
        super().__init__("referee", recipe, Timeouts())
        self.histories = histories

    def wants(self, topic: str, key: bytes | None) -> bool:
        return (key or b"").endswith(b"/brief") if topic == topics.SCORES else super().wants(topic, key)

    def _open(self, roster: Roster) -> RefereeRoom:
        return RefereeRoom(self.recipe, roster, closed=roster.start, told=roster.start)

    def _take(self, room: str, message: Message, moment: Moment, out: list[Message]) -> None:
        if room in self.histories and (
            isinstance(message, Brief) or (isinstance(message, Roster) and message.replay)
        ):
            super()._take(room, message, moment, out)

    def _advance(self, rooms: Sequence[RefereeRoom], moment: Moment, out: list[Message]) -> None:
        for room in rooms:
            room.advance(self.histories[room.roster.room], out)
