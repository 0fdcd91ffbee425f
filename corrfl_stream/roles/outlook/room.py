"""One room's outlook: its readings in, a minute at a time, and an outlook for each minute out."""

from dataclasses import dataclass, field

import numpy as np

from corrfl_schemas.blocks import Labels, Readings
from corrfl_schemas.control import Roster
from corrfl_schemas.limits import MAX_NODES
from corrfl_schemas.messages import Message
from corrfl_schemas.outlook import AHEAD_MIN, BASES, Outlook, OutlookReport, Outlooks
from corrfl_schemas.sharing import RoomWeights, SharedWeights
from corrfl_stream.air.choices import RoomChoices
from corrfl_stream.air.estimate import cues
from corrfl_stream.air.estimate.estimator import Estimator
from corrfl_stream.air.estimate.kernel import MEASURED
from corrfl_stream.air.forecast.warner import Present, Warner
from corrfl_stream.air.learned import LearnedOutlook, WeekClock
from corrfl_stream.air.sharing.borrower import Borrower
from corrfl_stream.air.sharing.kernel import YOUNG_MIN
from corrfl_stream.air.sharing.messages import to_fits, to_table
from corrfl_stream.learning.arrays import Floats, Ints
from corrfl_stream.roles.core.inbox import CHUNK_MIN, Inbox
from corrfl_stream.roles.core.timing import LATENESS_S, START_S, Moment
from corrfl_stream.roles.core.watermarks import LABELS, Input, Watermarks
from corrfl_stream.roles.outlook.arrivals import LATE_MIN, Arrivals, NodeInput, in_channels
from corrfl_stream.roles.outlook.pace import ClockFollower, next_run
from corrfl_stream.roles.outlook.sensors import SensorWatch
from corrfl_stream.roles.sharing.rounds import Rounds

OPENING_S = 3.0
"""A room with no roster waits this long, for its other senders and in case it is a replay's after all."""
FORGET_MIN = 30 * 1440
"""A live device that has been silent this long is dropped, whether or not a roster ever listed it."""
_BASES = np.array([BASES.index(basis) for basis in ("measured", "estimated", "usual", "none", "borrowed")])
"""In the estimator's order."""


@dataclass
class OutlookRoom:
    roster: Roster
    """Revision 0 stands in until the room has one."""
    watermarks: Watermarks
    estimator: Estimator
    warner: Warner
    clock: WeekClock
    borrower: Borrower
    rounds: Rounds = field(default_factory=Rounds)
    watch: SensorWatch = field(default_factory=SensorWatch)
    labels: Arrivals = field(default_factory=lambda: Arrivals(Inbox.empty(1)))
    devices: dict[str, NodeInput] = field(default_factory=dict)
    pace: ClockFollower = field(default_factory=ClockFollower)
    opened_s: float | None = None
    """When it was first heard. None once it has begun to close minutes."""
    last_input: int = 0
    """The last closed minute in which anything came."""
    latest: Outlook | None = None

    @classmethod
    def start(cls, roster: Roster, learned: LearnedOutlook) -> "OutlookRoom":
        estimator, warner = Estimator.start(learned.estimator), Warner.start(learned.warner)
        return cls(
            roster, Watermarks(roster.start), estimator, warner, learned.clock, Borrower(learned.borrower)
        )

    @property
    def frontier(self) -> int:
        return self.watermarks.frontier

    @property
    def learned(self) -> LearnedOutlook:
        return LearnedOutlook(self.estimator.learned, self.warner.learned, self.clock, self.borrower.learned)

    def enrol(self, roster: Roster, moment: Moment, out: list[Message]) -> None:
        for node in self.roster.channels_by_node.keys() - roster.channels_by_node.keys():
            self.retire(node)
        self.roster, inputs = roster, self.watermarks.inputs
        self.watermarks.end = roster.replay.end if roster.replay else None
        if self.latest is None and (roster.replay or not inputs):
            self.watermarks.frontier, self.opened_s = roster.start, None
            for name in (LABELS, *roster.channels_by_node):
                inputs.setdefault(name, Input(roster.start, moment.now_s + START_S, quiet=False))

    def retire(self, node: str) -> None:
        self.devices.pop(node, None)
        self.watermarks.inputs.pop(node, None)
        self.watch.retire(node)

    def take(self, message: Message, moment: Moment, out: list[Message]) -> bool:
        if self.opened_s is not None and isinstance(message, Labels | Readings):
            self.watermarks.frontier = min(self.frontier, int(message.minutes.min()))
        if isinstance(message, Labels):
            values = message.co2[:, None]
            self.labels.keep_late(message.minutes, values, self.frontier)
            self.labels.newer(message.minutes, values)
            self._admit(LABELS, self.labels, message.minutes, values, moment)
        elif isinstance(message, Readings):
            if message.node not in self.devices:
                if len(self.devices) >= MAX_NODES:
                    self.retire(min(self.devices, key=lambda node: self.devices[node].arrivals.newest))
                self.devices = dict(sorted((self.devices | {message.node: NodeInput()}).items()))
            device, values = self.devices[message.node], in_channels(message)
            device.note(message, values, self.frontier)
            self._admit(message.node, device.arrivals, message.minutes, values, moment)
        elif isinstance(message, SharedWeights):
            self.rounds.receive(message)
        return True

    def _admit(self, name: str, sender: Arrivals, minutes: Ints, values: Floats, moment: Moment) -> None:
        self.watermarks.inputs.setdefault(name, Input(self.frontier, moment.now_s, quiet=False))
        source, newest = self.watermarks.hear(name, moment.now_s), int(minutes.max())
        # A stamp that the clock bears out needs no second one to be believed.
        if moment.clock_min is not None and not self.roster.replay and newest >= moment.clock_min - LATE_MIN:
            source.watermark = max(source.watermark, newest)
        sender.inbox.admit(minutes, values, self.watermarks, source)

    def advance(self, moment: Moment, choices: RoomChoices, out: list[Message]) -> None:
        if self.opened_s is not None and moment.now_s - self.opened_s < OPENING_S:
            return
        self.opened_s, watermarks, live = None, self.watermarks, not self.roster.replay
        until = self.frontier
        if watermarks.inputs:
            watermarks.expire(
                moment, lambda name: moment.timeouts.of(self.roster, self.roster.group_of(name))
            )
            until = watermarks.closable(moment, LATENESS_S)
        if live:
            lead = max([until, *(source.watermark for source in watermarks.inputs.values())])
            # A silent sender is waited for only while a reading could still be stamped with the minute.
            if moment.clock_min is not None and any(source.quiet for source in watermarks.inputs.values()):
                until = min(until, moment.clock_min)
            until = max(until, self.pace.due(lead, moment))
        while self.frontier < until:
            start, stop = self.frontier, until
            if live and moment.clock_min is not None:
                senders = [self.labels, *(device.arrivals for device in self.devices.values())]
                next_input = min(sender.inbox.first(until) for sender in senders)
                start, stop = next_run(start, until, self.last_input, next_input, moment.clock_min)
            if start < stop and (live or (self.roster.replay and self.roster.replay.pool)):
                self._share(start, out)
                if self.rounds.holds_up(start, moment):
                    return
                stop = min(stop, self.rounds.next_stop(start))
            watermarks.frontier = stop = min(stop, start + CHUNK_MIN)
            if start < stop:
                self._close(start, stop, choices, out)
            for node in [
                n for n, x in self.devices.items() if live and 0 < x.arrivals.newest < stop - FORGET_MIN
            ]:
                self.retire(node)

    def _share(self, minute: int, out: list[Message]) -> None:
        if (answer := self.rounds.take_answer(minute)) and answer.fits:
            self.borrower.take(to_table(answer.fits), answer.teachers)
        if minute >= self.rounds.next_at:
            out.append(weights := self.weights(minute))
            self.rounds.sent(weights)

    def weights(self, minute: int) -> RoomWeights:
        """What the room has to teach at this minute, which is not before its frontier."""
        return RoomWeights(
            room=self.roster.room,
            time=minute,
            fits=to_fits(self.borrower.own_weights(self.estimator.floor_ppm)),
            asks=self.estimator.learned_min < YOUNG_MIN,
            simulated=self.roster.simulated,
            replayed=self.rounds.place_in(self.roster),
        )

    def _close(self, start: int, stop: int, choices: RoomChoices, out: list[Message]) -> None:
        room, devices = self.roster.room, self.devices
        for sender in (self.labels, *(device.arrivals for device in devices.values())):
            self.last_input = max(self.last_input, sender.last_before(stop))
        labels, late_min = self.labels.close(start, stop)
        rows = {node: device.arrivals.close(start, stop)[0] for node, device in devices.items()}
        sensors = {node: (device.channels, rows[node]) for node, device in devices.items()}
        trusted = self.watch.advance(room, start, labels[:, 0], sensors, out)

        self.clock = self.clock.moved_to(choices.zone, start)
        week_min, lates_min = self.clock.minutes(start, stop), np.zeros(stop - start)
        lates_min[0] = late_min
        gathered = cues.gather(start, stop - start, ((devices[node].cues, x) for node, x in rows.items()))
        now = self.estimator.advance(start, trusted.labels, gathered, week_min, trusted.set_aside, lates_min)
        crowded_ppm = self.borrower.advance(start, trusted.labels, gathered, now)
        # Rounded first, so that `ventilate` agrees with the figure that is published.
        ppm = now.ppm.round()
        co2, low, high = ppm.T
        measured = now.basis == MEASURED
        present = Present(start, week_min, trusted.labels, co2, low, high, measured, crowded_ppm.round())
        later = self.warner.advance(present, choices.policy)

        ahead = np.empty((stop - start, len(AHEAD_MIN), 3))
        ahead[:, 0], ahead[:, 1:, 0], ahead[:, 1:, 1], ahead[:, 1:, 2] = ppm, later.co2, later.low, later.high
        columns = (np.arange(start, stop), _BASES[now.basis], now.age_min, ahead.round(), later.risk.round(4))
        outlooks = Outlooks(
            room, *columns, later.ventilate, choices.policy.threshold_ppm, self.roster.simulated
        )
        self.latest = next(outlooks.part(slice(-1, None)).each())
        out.append(outlooks)

    def reports(self) -> list[Message]:
        known_to_ppm = self.estimator.known_to_ppm
        report = OutlookReport(
            room=self.roster.room,
            time=self.frontier,
            latest=self.latest,
            without_sensor_ppm=None if known_to_ppm is None else round(known_to_ppm),
            cues=(self.estimator if self.estimator.learned_min else self.borrower).cues_at(self.frontier - 1),
            teachers=self.borrower.learned.teachers,
            timezone=self.clock.zone,
            devices={
                node: device.last_reading for node, device in self.devices.items() if device.last_values
            },
            sensors=self.watch.statuses(),
            followed=self.watch.followed,
        )
        return [report]
