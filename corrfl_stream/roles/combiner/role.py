"""The combiner: a room's forecast every minute, from the groups that are up. It also minds the labels."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from corrfl_schemas import topics
from corrfl_schemas.blocks import Forecasts, Labels, RoomForecasts
from corrfl_schemas.control import Roster
from corrfl_schemas.liveness import DeadLetter, Event, EventKind, Heartbeat, Sighting
from corrfl_schemas.messages import Message
from corrfl_schemas.scores import RoomReport
from corrfl_stream.learning.arrays import Floats
from corrfl_stream.learning.forecast.ensemble import Ensemble, mean_forecast
from corrfl_stream.learning.forecast.features import valid_labels
from corrfl_stream.learning.recipe import Recipe
from corrfl_stream.roles.core.inbox import CHUNK_MIN, Inbox
from corrfl_stream.roles.core.scorecard import LiveScorecard
from corrfl_stream.roles.core.server import Server
from corrfl_stream.roles.core.timing import LATENESS_S, SILENT_INTERVALS, Moment, Timeouts
from corrfl_stream.roles.core.watermarks import LABELS, Watermarks
from corrfl_stream.roles.membership.announcer import Announcer


@dataclass
class CombinerRoom:
    recipe: Recipe
    roster: Roster
    watermarks: Watermarks
    ensemble: Ensemble
    scorecard: LiveScorecard
    labels: Inbox = field(default_factory=lambda: Inbox.empty(1))
    nodes: dict[str, Inbox] = field(default_factory=dict)
    """Each row is a forecast and its age."""
    announcer: Announcer = field(default_factory=Announcer)
    last_label: tuple[int, float] | None = None
    labels_up: bool = True
    newest_ppm: float | None = None

    @property
    def frontier(self) -> int:
        return self.watermarks.frontier

    def enrol(self, roster: Roster, moment: Moment, out: list[Message]) -> None:
        self.roster = roster
        self.watermarks.enrol(roster, [LABELS, *roster.groups], moment.now_s)
        for group in roster.groups.values():
            self.nodes |= {node: Inbox.empty(2) for node in group.nodes if node not in self.nodes}

    def take(self, message: Message, moment: Moment, out: list[Message]) -> bool:
        if isinstance(message, Labels):
            source = self.watermarks.hear(LABELS, moment.now_s)
            # The workers read the same labels, and report those that are refused.
            self.labels.admit(
                message.minutes, valid_labels(self.recipe, message.co2)[:, None], self.watermarks, source
            )
        elif isinstance(message, Heartbeat | Forecasts):
            if message.group not in self.roster.groups:
                return False
            source = self.watermarks.inputs[message.group]
            if isinstance(message, Heartbeat):
                if message.fresh:
                    self.watermarks.hear(message.group, moment.now_s)
                source.promise(message.forecasts, message.time, moment.now_s)
                return True
            if not self.nodes.keys() >= set(message.nodes):
                return False
            source.received = max(source.received, message.seq)
            if message.horizon_min != self.recipe.horizon_min:
                reason = f"a horizon of {message.horizon_min} minutes, not {self.recipe.horizon_min}"
                out.append(DeadLetter(topic=topics.FORECASTS, room=message.room, reason=reason))
                return True
            for node, co2, age_min in zip(message.nodes, message.co2.T, message.age_min.T, strict=True):
                made = ~np.isnan(co2)
                self.nodes[node].add(
                    message.minutes[made], np.stack((co2, age_min), axis=1)[made], self.frontier
                )
        return True

    def advance(self, moment: Moment, out: list[Message]) -> None:
        self.watermarks.expire(
            moment, lambda name: moment.timeouts.of(self.roster, None if name == LABELS else name)
        )
        # Twice a worker's lateness, so that a group which waited for one of its nodes is not left out.
        until = self.watermarks.closable(moment, 2 * LATENESS_S)
        while self.frontier < until:
            inboxes = [self.labels, *self.nodes.values()]
            start = min(until - 1, *(inbox.first(until) for inbox in inboxes))
            self.watermarks.frontier = stop = min(until, start + CHUNK_MIN)
            self._close(start, stop, out)
            for inbox in inboxes:
                inbox.drop_before(stop)

    def _close(self, start: int, stop: int, out: list[Message]) -> None:
        labels = self.labels.between(start, stop)[:, 0]
        means, ages = {}, np.zeros(stop - start)
        for name, group in self.roster.groups.items():
            rows = np.array([self.nodes[node].between(start, stop) for node in group.nodes])
            means[name] = mean_forecast(rows[:, :, 0])
            ages = np.fmax(ages, np.fmax.reduce(rows[:, :, 1], axis=0))
        co2 = self.ensemble.advance(start, means, labels).round(2)
        self.scorecard.add(start, co2[:, None], self._last_values(labels)[:, None], labels)
        self._mind_labels(start, labels, out)
        made = ~np.isnan(co2)
        self.newest_ppm = float(co2[-1]) if made[-1] else None
        if made.any():
            sources = ~np.isnan(np.array(list(means.values())).T[made])
            block = (start + np.flatnonzero(made), co2[made], sources, ages[made].astype(np.int64))
            out.append(
                RoomForecasts(
                    self.roster.room, tuple(means), *block, self.recipe.horizon_min, self.roster.simulated
                )
            )

    def _last_values(self, labels: Floats) -> Floats:
        known = np.concatenate(([self.last_label[1] if self.last_label else np.nan], labels))
        newest: Floats = known[np.maximum.accumulate(np.arange(len(known)) * ~np.isnan(known))]
        return newest[1:]

    def _mind_labels(self, start: int, labels: Floats, out: list[Message]) -> None:
        interval_min = self.roster.label_interval_min
        limit_min = SILENT_INTERVALS * interval_min
        minutes = start + np.flatnonzero(~np.isnan(labels))
        last = self.last_label[0] if self.last_label else self.roster.start
        edges = np.concatenate(([last], minutes, [start + len(labels)]))
        for gap in np.flatnonzero(np.diff(edges) > limit_min).tolist():
            if self.labels_up:
                out += self._announce("labels_missing", int(edges[gap]) + interval_min)
            if gap < len(minutes):
                out += self._announce("labels_back", int(edges[gap + 1]))
        if len(minutes):
            self.last_label = (int(minutes[-1]), float(labels[minutes[-1] - start]))
        out += self.announcer.steady(start + len(labels) - limit_min - 1)

    def _announce(self, kind: EventKind, time: int) -> list[Event]:
        self.labels_up = kind == "labels_back"
        detail = "" if self.labels_up else "No node can learn or forecast. All keep their models."
        return self.announcer.announce(Event(kind=kind, room=self.roster.room, time=time, detail=detail))

    def reports(self) -> list[Message]:
        report = RoomReport(
            room=self.roster.room,
            time=self.frontier,
            horizon_min=self.recipe.horizon_min,
            errors=self.scorecard.card.errors,
            labels_up=self.labels_up,
            co2_ppm=self.last_label[1] if self.last_label and self.labels_up else None,
            forecast_ppm=self.newest_ppm,
        )
        return [report]


class Combiner(Server[CombinerRoom]):
    inputs = (topics.CONTROL, topics.LABELS, topics.FORECASTS, topics.HEARTBEATS)

    def __init__(self, recipe: Recipe, timeouts: Timeouts) -> None:
        super().__init__("combiner", recipe, timeouts)

    def _open(self, roster: Roster) -> CombinerRoom:
        scorecard = LiveScorecard("room", self.recipe.horizon_min)
        return CombinerRoom(
            self.recipe, roster, Watermarks(roster.start), Ensemble.start(self.recipe), scorecard
        )

    def _take(self, room: str, message: Message, moment: Moment, out: list[Message]) -> None:
        if not isinstance(message, Sighting):
            super()._take(room, message, moment, out)

    def _advance(self, rooms: Sequence[CombinerRoom], moment: Moment, out: list[Message]) -> None:
        for room in rooms:
            room.advance(moment, out)
