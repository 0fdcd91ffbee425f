"""One group of one room at its worker: close minutes, learn, forecast, dispatch."""

from collections.abc import Collection
from copy import deepcopy
from dataclasses import dataclass, field

import numpy as np

from corrfl_producers.trust.panel import LabelScreen
from corrfl_schemas import topics
from corrfl_schemas.blocks import Forecasts, Labels, Readings
from corrfl_schemas.control import Roster
from corrfl_schemas.encode import encode
from corrfl_schemas.liveness import DeadLetter, Heartbeat
from corrfl_schemas.messages import Message
from corrfl_schemas.scores import GroupReport, Timing
from corrfl_schemas.sensing import SILENT_INTERVALS
from corrfl_schemas.weights import WeightsRecord
from corrfl_stream.arrays import Floats, Weights
from corrfl_stream.federation.worker.cohort import Cohort
from corrfl_stream.federation.worker.exchange import Exchange
from corrfl_stream.federation.worker.learned import LearnedGroup
from corrfl_stream.learning.forecast.features import valid_labels
from corrfl_stream.learning.forecast.learner import NodeLearner
from corrfl_stream.learning.recipe import Recipe
from corrfl_stream.roles.core.codec import Precision
from corrfl_stream.roles.core.inbox import CHUNK_MIN, Inbox
from corrfl_stream.roles.core.scorecard import LiveScorecard
from corrfl_stream.roles.core.timing import LATENESS_S, Moment
from corrfl_stream.roles.core.watermarks import LABELS, Input, Watermarks

BEATS_A_TIMEOUT = 6


@dataclass(frozen=True)
class Leaver:
    """A node on its way from one group to another."""

    group: str
    channels: tuple[str, ...]
    learner: NodeLearner
    inbox: Inbox
    source: Input
    frontier: int
    last_reading: int | None
    """Its group's, unless that was silent."""


@dataclass
class GroupWorker:
    name: str
    recipe: Recipe
    roster: Roster
    watermarks: Watermarks
    exchange: Exchange
    scorecard: LiveScorecard
    cohort: Cohort = field(default_factory=Cohort)
    inboxes: dict[str, Inbox] = field(default_factory=lambda: {LABELS: Inbox.empty(1)})
    screen: LabelScreen = field(default_factory=LabelScreen)
    ahead: dict[str, int] = field(default_factory=dict)
    """Nodes from a group that had closed more minutes, with the first that they have yet to see."""
    former_readings: tuple[int, int] = (0, 0)
    """Taken and late, of the nodes that have left."""
    last_label: int = 0
    forecasts: int = 0
    newest_ppm: float | None = None
    heard: bool = False
    """Whether a node has sent anything in this batch."""
    beat_s: float | None = None
    beats: int = 0
    beat_bytes: int = 0

    @classmethod
    def start(cls, name: str, recipe: Recipe, roster: Roster) -> "GroupWorker":
        scorecard = LiveScorecard("live", recipe.horizon_min)
        return cls(
            name, recipe, roster, Watermarks(roster.start), Exchange.start(recipe, roster, name), scorecard
        )

    def start_beside(self, other: "GroupWorker") -> None:
        self.watermarks.frontier, self.last_label = other.watermarks.frontier, other.last_label
        copies = deepcopy((other.watermarks.inputs[LABELS], other.inboxes[LABELS], other.screen))
        self.watermarks.inputs[LABELS], self.inboxes[LABELS], self.screen = copies

    def let_go(self, node: str) -> Leaver:
        self.scorecard.forget(list(self.cohort.learners).index(node))
        self.exchange.uplinks.pop(node, None)
        inbox, (taken, late) = self.inboxes.pop(node), self.former_readings
        self.former_readings = taken + inbox.taken, late + inbox.late
        frontier = max(self.watermarks.frontier, self.ahead.pop(node, 0))
        channels, source = self.roster.groups[self.name].channels, self.watermarks.inputs.pop(node)
        last_reading = self.exchange.last_reading if self.exchange.present else None
        return Leaver(self.name, channels, self.cohort.let_go(node), inbox, source, frontier, last_reading)

    def adopt(self, roster: Roster, node: str, leaver: Leaver, out: list[Message]) -> None:
        """The node goes on with this group's channels, keeping what it learned on the rest."""
        channels = roster.groups[self.name].channels
        self.cohort.learners[node] = leaver.learner.with_channels(self.recipe, leaver.channels, channels)
        self.inboxes[node], self.watermarks.inputs[node] = Inbox.empty(len(channels)), leaver.source
        waiting = _in_order(channels, leaver.channels, leaver.inbox.values)
        self.inboxes[node].add(leaver.inbox.minutes, waiting, self.watermarks.frontier)
        self.ahead[node], self.heard = leaver.frontier, True
        if leaver.last_reading is not None and not leaver.source.quiet:
            self.exchange.take_over(leaver.last_reading, self.watermarks.frontier, out)

    def lose_input(self, lost: Collection[str]) -> None:
        # Part of the journal may be gone, and with it the last weights that the trainer has.
        self.exchange.restart_uplinks()
        self.exchange.readings_lost |= topics.READINGS in lost

    def enrol(self, roster: Roster, spare: LearnedGroup | None, now_s: float) -> None:
        self.roster = roster
        group = roster.groups[self.name]
        self.exchange.interval_min = group.interval_min
        self.watermarks.enrol(roster, [LABELS, *group.nodes], now_s)
        self.cohort.enrol(self.recipe, roster, self.name, spare)
        for node in group.nodes:
            self.inboxes.setdefault(node, Inbox.empty(len(group.channels)))

    def take(self, message: Readings | Labels | WeightsRecord, now_s: float, out: list[Message]) -> None:
        if isinstance(message, WeightsRecord):
            topic, reasons = topics.MODELS, [r for r in [self.exchange.receive(message)] if r]
        else:
            if isinstance(message, Labels):
                topic, name, values = topics.LABELS, LABELS, valid_labels(self.recipe, message.co2)[:, None]
                self.screen.idle = bool(message.sensors)
            else:
                topic, name, self.heard = topics.READINGS, message.node, True
                values = _in_order(self.roster.groups[self.name].channels, message.channels, message.values)
                self.exchange.end_loss(int(message.minutes[0]))
                # After a restart the clock stands for a while, so a new minute must make a heartbeat due too.
                if message.minutes[-1] >= self._reach():
                    self.beat_s = None
            source = self.watermarks.hear(name, now_s)
            refusals = self.inboxes[name].admit(message.minutes, values, self.watermarks, source)
            reasons = [f"{name.lstrip('/')}: {reason}" for reason in refusals]
            if isinstance(message, Readings) and (unknown := self._unknown_channels(message, values)):
                reasons.append(f"{name}: wrong shape: {unknown} is not among the channels of {self.name}")
        out += [DeadLetter(topic=topic, room=self.roster.room, reason=reason) for reason in reasons]

    def _unknown_channels(self, readings: Readings, values: Floats) -> str:
        """Channels that are not in the roster are ignored. A reading with nothing else in it is refused."""
        if values is readings.values:
            return ""
        useless = np.isnan(values).all(axis=1) & ~np.isnan(readings.values).all(axis=1)
        reported = np.any(~np.isnan(readings.values[useless]), axis=0)
        return ", ".join(channel for channel, there in zip(readings.channels, reported, strict=True) if there)

    def advance(self, moment: Moment, precision: Precision, out: list[Message]) -> None:
        timeouts, before = moment.timeouts, self.watermarks.frontier
        timeout_s = timeouts.of(self.roster, self.name)
        # In a building the two clocks agree, so a long timeout also allows a long gap between readings.
        allowed_min = 0 if self.roster.replay else int(timeout_s / 60)
        self.exchange.silence_min = max(SILENT_INTERVALS * self.exchange.interval_min, allowed_min)
        self.watermarks.expire(
            moment, lambda name: timeouts.of(self.roster, None) if name == LABELS else timeout_s
        )
        until = self.watermarks.closable(moment, LATENESS_S, self.exchange.interval_min)
        while self.watermarks.frontier < until and self._close(until, moment, precision, out):
            pass
        moved = self.watermarks.frontier > before
        if moved:
            self.exchange.downlink.forget(self.watermarks.frontier)
        # No more readings will come to show that it is alive, and it has yet to work through those it has.
        self.heard |= self.watermarks.frontier < (self.watermarks.end or 0) <= self._reach()
        due = self.beat_s is None or moment.now_s - self.beat_s >= timeout_s / BEATS_A_TIMEOUT
        if (self.heard and due) or (moved and self._has_live_node()):
            beat = self.heartbeat(fresh=self.heard)
            key, (value,) = encode(beat)
            self.beats, self.beat_bytes = self.beats + 1, self.beat_bytes + len(key) + len(value)
            self.beat_s = moment.now_s if self.heard else self.beat_s
            out.append(beat)
        self.heard = False

    def _reach(self) -> int:
        """The first minute that none of its nodes has passed."""
        return max((self.watermarks.inputs[node].watermark for node in self.cohort.learners), default=0)

    def _has_live_node(self) -> bool:
        return any(not self.watermarks.inputs[node].quiet for node in self.cohort.learners)

    def _close(self, until: int, moment: Moment, precision: Precision, out: list[Message]) -> bool:
        """Close one chunk of minutes. False if none could be, as the downlink is awaited."""
        if not self.exchange.present and not self.cohort.averaged:
            self.watermarks.frontier = min(inbox.first(until) for inbox in self.inboxes.values())
        start = self.watermarks.frontier
        self.ahead = {node: minute for node, minute in self.ahead.items() if minute > start}
        stop = min(until, start + CHUNK_MIN, *self.ahead.values())
        learners = self.cohort.learners
        labels = self.inboxes[LABELS].between(start, stop)[:, 0].copy()
        values = [self.inboxes[node].between(start, stop) for node in learners]
        heard = np.any(~np.isnan(np.concatenate(values, axis=1)), axis=1)
        co2, last_value = np.full((2, stop - start, len(learners)), np.nan)
        ages = np.zeros(co2.shape, np.int64)
        done = 0
        while start + done < stop:
            length = self.exchange.open_stretch(start + done, heard[done:], self.cohort, moment, out)
            if not length:
                break
            rows = slice(done, done + length)
            labels[rows] = self.screen.keep(start + done, labels[rows])
            for column, (node, learner) in enumerate(learners.items()):
                if node in self.ahead:
                    continue
                made = learner.advance(start + done, values[column][rows], labels[rows])
                if self.exchange.present:
                    co2[rows, column], last_value[rows, column] = made.co2, made.last_value
                    ages[rows, column] = made.age_min
            done += length
            self.exchange.close_stretch(start + done, self.cohort, precision, out)
        if not done:
            return False
        self.watermarks.frontier = start + done
        for inbox in self.inboxes.values():
            inbox.drop_before(start + done)
        if len(labelled := np.flatnonzero(~np.isnan(labels[:done]))):
            self.last_label = start + int(labelled[-1])
        co2 = co2[:done].round(2)
        self.scorecard.add(start, co2, last_value[:done], labels[:done])
        newest = [x for x in co2[-1].tolist() if x == x]
        self.newest_ppm = sum(newest) / len(newest) if newest else None
        if count := int(np.count_nonzero(~np.isnan(co2))):
            self.forecasts += count
            minutes, horizon_min = np.arange(start, start + done), self.recipe.horizon_min
            block = (tuple(learners), minutes, co2, ages[:done], horizon_min, self.forecasts)
            out.append(Forecasts(self.roster.room, self.name, *block))
        return True

    def rebuilt_model(self) -> Weights | None:
        """The one that holds, while the group is silent."""
        exchange = self.exchange
        if exchange.present or exchange.last_reading is None:
            return None
        return exchange.downlink.in_effect(self.watermarks.frontier, exchange.last_reading + 1)

    def heartbeat(self, fresh: bool) -> Heartbeat:
        label_age_min = self.watermarks.frontier - 1 - max(self.last_label, self.roster.start)
        return Heartbeat(
            room=self.roster.room,
            group=self.name,
            time=self.watermarks.frontier,
            updates=self.exchange.seq,
            forecasts=self.forecasts,
            fresh=fresh,
            labels=label_age_min < SILENT_INTERVALS * self.roster.label_interval_min,
        )

    def report(self, mistimed: dict[str, Timing]) -> GroupReport:
        inboxes = [self.inboxes[node] for node in self.cohort.learners]
        return GroupReport(
            room=self.roster.room,
            group=self.name,
            time=self.watermarks.frontier,
            readings=self.former_readings[0] + sum(inbox.taken for inbox in inboxes),
            late_readings=self.former_readings[1] + sum(inbox.late for inbox in inboxes),
            errors=self.scorecard.card.errors,
            forecast_ppm=self.newest_ppm if self.exchange.present and self._has_live_node() else None,
            heartbeats=self.beats,
            heartbeat_bytes=self.beat_bytes,
            mistimed=mistimed,
        )


def _in_order(wanted: tuple[str, ...], channels: tuple[str, ...], values: Floats) -> Floats:
    if channels == wanted:
        return values
    ordered = np.full((len(values), len(wanted)), np.nan)
    for column, channel in enumerate(wanted):
        if channel in channels:
            ordered[:, column] = values[:, channels.index(channel)]
    return ordered
