"""One group of one room at its worker: close minutes, learn, forecast, dispatch."""

from dataclasses import dataclass, field

import numpy as np

from corrfl_schemas import topics
from corrfl_schemas.blocks import Forecasts, Labels, Readings
from corrfl_schemas.control import Roster
from corrfl_schemas.encode import encode
from corrfl_schemas.liveness import DeadLetter, Heartbeat
from corrfl_schemas.messages import Message
from corrfl_schemas.scores import GroupReport
from corrfl_schemas.weights import WeightsRecord
from corrfl_stream.learning.arrays import Floats, Weights
from corrfl_stream.learning.forecast.features import valid_labels
from corrfl_stream.learning.recipe import Recipe
from corrfl_stream.roles.core.codec import Precision
from corrfl_stream.roles.core.inbox import CHUNK_MIN, Inbox
from corrfl_stream.roles.core.scorecard import LiveScorecard
from corrfl_stream.roles.core.timing import LATENESS_S, SILENT_INTERVALS, Moment
from corrfl_stream.roles.core.watermarks import LABELS, Watermarks
from corrfl_stream.roles.worker.cohort import Cohort
from corrfl_stream.roles.worker.exchange import Exchange
from corrfl_stream.roles.worker.learned import LearnedGroup

BEATS_A_TIMEOUT = 6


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
            else:
                topic, name, values = topics.READINGS, message.node, self._in_our_order(message)
                self.heard = True
            source = self.watermarks.hear(name, now_s)
            refusals = self.inboxes[name].admit(message.minutes, values, self.watermarks, source)
            reasons = [f"{name.lstrip('/')}: {reason}" for reason in refusals]
            if isinstance(message, Readings) and (unknown := self._unknown_channels(message, values)):
                reasons.append(f"{name}: wrong shape: {unknown} is not among the channels of {self.name}")
        out += [DeadLetter(topic=topic, room=self.roster.room, reason=reason) for reason in reasons]

    def _in_our_order(self, readings: Readings) -> Floats:
        channels = self.roster.groups[self.name].channels
        if readings.channels == channels:
            return readings.values
        values = np.full((len(readings.minutes), len(channels)), np.nan)
        for column, channel in enumerate(channels):
            if channel in readings.channels:
                values[:, column] = readings.values[:, readings.channels.index(channel)]
        return values

    def _unknown_channels(self, readings: Readings, values: Floats) -> str:
        """Extra channels are ignored. Only a reading with nothing else in it is refused."""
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
        until = self.watermarks.closable(moment, LATENESS_S)
        while self.watermarks.frontier < until and self._close(until, moment, precision, out):
            pass
        moved = self.watermarks.frontier > before
        if moved:
            self.exchange.downlink.forget(self.watermarks.frontier)
        due = self.beat_s is None or moment.now_s - self.beat_s >= timeout_s / BEATS_A_TIMEOUT
        if (self.heard and due) or (moved and self._has_live_node()):
            beat = self.heartbeat(fresh=self.heard)
            key, (value,) = encode(beat)
            self.beats, self.beat_bytes = self.beats + 1, self.beat_bytes + len(key) + len(value)
            self.beat_s = moment.now_s if self.heard else self.beat_s
            out.append(beat)
        self.heard = False

    def _has_live_node(self) -> bool:
        return any(not self.watermarks.inputs[node].quiet for node in self.cohort.learners)

    def _close(self, until: int, moment: Moment, precision: Precision, out: list[Message]) -> bool:
        """Close one chunk of minutes. False if none could be, as the downlink is awaited."""
        if not self.exchange.present and not self.cohort.averaged:
            self.watermarks.frontier = min(inbox.first(until) for inbox in self.inboxes.values())
        start = self.watermarks.frontier
        stop = min(until, start + CHUNK_MIN)
        learners = self.cohort.learners
        labels = self.inboxes[LABELS].between(start, stop)[:, 0]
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
            for column, (learner, own) in enumerate(zip(learners.values(), values, strict=True)):
                made = learner.advance(start + done, own[rows], labels[rows])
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

    def report(self) -> GroupReport:
        inboxes = [self.inboxes[node] for node in self.cohort.learners]
        return GroupReport(
            room=self.roster.room,
            group=self.name,
            time=self.watermarks.frontier,
            readings=sum(inbox.taken for inbox in inboxes),
            late_readings=sum(inbox.late for inbox in inboxes),
            errors=self.scorecard.card.errors,
            forecast_ppm=self.newest_ppm if self.exchange.present else None,
            heartbeats=self.beats,
            heartbeat_bytes=self.beat_bytes,
        )
