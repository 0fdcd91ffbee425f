"""One room at the trainer: close dispatch steps, average, notice outages, publish."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from corrfl_schemas import topics
from corrfl_schemas.control import Roster
from corrfl_schemas.liveness import DeadLetter, Event, EventKind, Heartbeat
from corrfl_schemas.messages import Message
from corrfl_schemas.scores import Brief
from corrfl_schemas.upstream import RebuiltModel, RoomUpdate
from corrfl_schemas.weights import Kind, WeightsRecord
from corrfl_stream.arrays import Weights
from corrfl_stream.federation.membership.announcer import Announcer
from corrfl_stream.federation.membership.liveness import ALONE, Liveness
from corrfl_stream.federation.trainer.member import MOST_CHANGE_MIN, Member
from corrfl_stream.federation.trainer.outages import Outages
from corrfl_stream.federation.trainer.report import report
from corrfl_stream.federation.trainer.warm import claim
from corrfl_stream.learning.fedavg import fedavg
from corrfl_stream.learning.forecast.features import columns
from corrfl_stream.learning.forecast.learner import start_weights
from corrfl_stream.learning.rebuild.peer_rebuilding import PeerRebuilding
from corrfl_stream.learning.rebuilder import View
from corrfl_stream.learning.recipe import Recipe
from corrfl_stream.roles.core.codec import Precision
from corrfl_stream.roles.core.timing import Moment, is_cycle_step
from corrfl_stream.roles.core.watermarks import Watermarks


@dataclass
class TrainerRoom:
    recipe: Recipe
    roster: Roster
    watermarks: Watermarks
    rebuilding: PeerRebuilding
    members: dict[str, Member] = field(default_factory=dict)
    liveness: Liveness = field(default_factory=Liveness)
    announcer: Announcer = field(default_factory=Announcer)
    records: list[WeightsRecord] = field(default_factory=list)
    hearings: list[tuple[int, str, bool]] = field(default_factory=list)
    """(minute, group, heard): timeouts and their ends, placed in event time. Like `records`, they wait."""

    @property
    def frontier(self) -> int:
        return self.watermarks.frontier

    @property
    def promised(self) -> int:
        """How far its foremost input has come."""
        return max((source.promised for source in self.watermarks.inputs.values()), default=self.frontier)

    @property
    def _is_alone(self) -> bool:
        """Whether to warn of a single group. At a site, a room with one kind of device is nothing unusual."""
        return len(self.roster.groups) == 1 and self.rebuilding.has_autoencoder

    def enrol(self, roster: Roster, moment: Moment, out: list[Message]) -> None:
        if roster is self.roster and self._is_alone:  # Its first.
            out.append(Event(kind="single_group", room=roster.room, time=roster.start, detail=ALONE))
        self.roster = roster
        self.watermarks.enrol(roster, roster.groups, moment.now_s)
        for name, group in roster.groups.items():
            if name not in self.members:
                size = len(start_weights(self.recipe, group.channels))
                self.members[name] = Member(roster.room, name, columns(self.recipe, group.channels), size)
                self.members[name].observed = claim(self.rebuilding, name, self.members[name].columns)
            member = self.members[name]
            member.nodes = {node: uplink for node, uplink in member.nodes.items() if node in group.nodes}
        self.liveness.follow(
            {name: group.interval_min for name, group in roster.groups.items()}, self.frontier
        )
        for name in [name for name in self.members if name not in roster.groups]:
            del self.members[name], self.watermarks.inputs[name]
            self.rebuilding.forget(name)
            self.announcer.subjects.pop(name, None)
        self.records = [record for record in self.records if self._is_listed(record)]
        self.hearings = [hearing for hearing in self.hearings if hearing[1] in roster.groups]

    def _is_listed(self, record: WeightsRecord) -> bool:
        group = self.roster.groups.get(record.group)
        return group is not None and (record.kind is not Kind.UPDATE or record.node in group.nodes)

    def take_place_of(self, old: "TrainerRoom") -> None:
        self.watermarks, self.liveness, self.announcer = old.watermarks, old.liveness, old.announcer
        self.hearings, self.records = old.hearings, [r for r in old.records if r.kind is not Kind.UPDATE]
        for name, member in self.members.items():
            member.sent_seq, member.outage = old.members[name].sent_seq, old.members[name].outage

    def take(self, message: Message, moment: Moment, out: list[Message]) -> bool:
        if not isinstance(message, Heartbeat | WeightsRecord):
            return True
        if (source := self.watermarks.inputs.get(message.group)) is None:
            return self.roster.has_had(message.group)
        if isinstance(message, Heartbeat):
            if message.fresh and source.quiet:
                next_minute = max(self.frontier, source.promised) + 1
                self.hearings.append(
                    (min(next_minute, self.watermarks.end or next_minute), message.group, True)
                )
            if message.fresh:
                self.watermarks.hear(message.group, moment.now_s)
            source.promise(message.updates, message.time, moment.now_s)
            return True
        # A live room's rosters are made here, so a node that is not listed is one that has left.
        if not (listed := self._is_listed(message)) and self.roster.replay:
            return False
        source.receive(message.seq, message.time)
        self.records += [message] * listed
        return True

    def take_update(self, update: RoomUpdate) -> None:
        """A site's FedAvg of a group stands as the weights of its first node. Raises ValueError."""
        for source in self.watermarks.inputs.values():
            source.watermark, source.quiet = update.time, True
        records = []
        for sent in update.records:
            if not (group := self.roster.groups.get(sent.group)):
                raise ValueError(f"the roster has no group {sent.group}")
            records.append(sent.parse(update.room, min(group.nodes), Kind.UPDATE, Kind.SILENT, Kind.BACK))
        if any(record.time > update.time for record in records):
            raise ValueError("a record is later than its update")
        self.records += records

    def pass_on(self, model: RebuiltModel, precision: Precision, out: list[Message]) -> None:
        """At a site, publish what the trainer upstream has rebuilt. Raises ValueError."""
        member = self.members.get(model.record.group)
        if member and (model.start, model.dispatched) == (self.roster.start, member.dispatched):
            record = model.record.parse(model.room, "", Kind.REBUILT)
            if record.time <= self.frontier:
                self._outages(precision, out).pass_on(record, model.fallback)

    def _outages(self, precision: Precision, out: list[Message]) -> Outages:
        return Outages(self.recipe, self.roster, self.members, self.rebuilding, precision, out)

    def advance(self, moment: Moment, precision: Precision, out: list[Message]) -> Iterator[PeerRebuilding]:
        """Yields whenever there is a step to train on, so that the trainer can train many rooms at once."""
        for group in self.watermarks.expire(moment, lambda group: moment.timeouts.of(self.roster, group)):
            self.hearings.append((max(self.frontier, self.watermarks.inputs[group].promised), group, False))
        before, until = self.frontier, self.watermarks.closable(moment)
        if until == before and not self.records and not self.hearings:
            return
        outages = self._outages(precision, out)
        # Latest first, so that the next is popped off the end.
        self.records.sort(key=lambda record: (record.time, record.group, record.seq), reverse=True)
        self.hearings = [
            (self._heard_from(m, name) if heard else m, name, heard) for m, name, heard in self.hearings
        ]
        while (due := self._next_due()) is not None and due <= until:
            on_time = due > self.frontier
            if self.roster.site and due - self.frontier > MOST_CHANGE_MIN:
                # While its link was cut, the groups learned far more than they do in one step.
                for progress in self.rebuilding.progress.values():
                    progress.expect_jump()
            self.watermarks.frontier = minute = max(due, self.frontier)
            updates = self._gather(minute, out)
            to_rebuild = self._settle(minute, outages, out)
            averages = {n: fedavg(w) for n, w in updates.items() if w and self.liveness.groups[n].up}
            if averages and on_time:
                views = {n: View(self.members[n].columns, weights) for n, weights in averages.items()}
                self.rebuilding.observe(minute // self.recipe.step_min, views)
                yield self.rebuilding
                self._send_averages(minute, averages, precision, out)
                to_rebuild = [name for name, member in self.members.items() if member.outage]
            self._release_workers(minute, updates, out)
            for name in to_rebuild:
                outages.rebuild(name, minute)
        self.watermarks.frontier = until
        if until > before:
            self._tell_progress(before, outages, out)

    def _heard_from(self, minute: int, group: str) -> int:
        """A worker that had no input at all tells of the silence only when it ends. It is not back before."""
        began_by = minute + self.roster.groups[group].interval_min
        notices = (r for r in self.records if r.kind is Kind.SILENT and r.group == group)
        return max([minute, *(notice.time for notice in notices if notice.base <= began_by)])

    def _next_due(self) -> int | None:
        times = [minute for minute, _, _ in self.hearings] + self.liveness.deadlines()
        return min(times + [record.time for record in self.records[-1:]], default=None)

    def _gather(self, minute: int, out: list[Message]) -> dict[str, list[Weights]]:
        """Note all that is due by this minute. Returns what was accepted of each group that sent weights."""
        updates: dict[str, list[Weights]] = {}
        while self.records and self.records[-1].time <= minute:
            record = self.records.pop()
            member, presence = self.members[record.group], self.liveness.groups[record.group]
            member.uplink_bytes += record.size_bytes
            if record.kind is Kind.UPDATE:
                accepted = updates.setdefault(record.group, [])
                try:
                    if (weights := member.receive(record, self.recipe)) is not None:
                        accepted.append(weights)
                except ValueError as error:
                    reason = f"{record.group}/{record.node}: {error}"
                    out.append(DeadLetter(topic=topics.WEIGHTS, room=record.room, reason=reason))
            elif record.time > member.notice_time:
                member.notice_time = record.time
                if presence.reporting is None and record.base > self.roster.start + self.recipe.step_min:
                    out.append(self._event("group_joined", record.base, record.group))
                presence.note(min(record.base, record.time), reporting=record.kind is Kind.BACK)
        for time, name, heard in self.hearings:
            if time <= minute:
                self.liveness.groups[name].note(time, heard=heard)
        self.hearings = [hearing for hearing in self.hearings if hearing[0] > minute]
        return updates

    def _settle(self, minute: int, outages: Outages, out: list[Message]) -> list[str]:
        """Open and close outages. Returns the groups that have just gone missing."""
        gone = []
        for kind, name, since in self.liveness.settle(minute):
            if kind == "group_missing" and name:
                outages.begin(name, max(since, self.liveness.changed_at))
                gone.append(name)
            elif kind == "group_back" and name:
                outages.end(name, since, minute)
            out += self.announcer.announce(self._event(kind, since, name))
        return gone

    def _send_averages(
        self, minute: int, averages: dict[str, Weights], precision: Precision, out: list[Message]
    ) -> None:
        for name, average in averages.items():
            self.members[name].observed = True
            if self._owes_averages(minute):
                out.append(self.members[name].send(Kind.AVERAGE, minute, average, precision)[0])

    def _owes_averages(self, minute: int) -> bool:
        """A site makes its own."""
        return is_cycle_step(self.recipe, minute) and not self.roster.site

    def _release_workers(self, minute: int, groups: Iterable[str], out: list[Message]) -> None:
        """A worker waits for its average. If its weights were refused or late, it is told that none comes."""
        step_start = minute - minute % self.recipe.step_min
        for name in groups if self._owes_averages(minute) else ():
            if self.liveness.groups[name].up and self.members[name].sent_time < step_start:
                out.append(self.members[name].mark(step_start))

    def _tell_progress(self, before: int, outages: Outages, out: list[Message]) -> None:
        step_start = self.frontier - self.frontier % self.recipe.step_min
        out += self.announcer.steady(self.frontier - self.recipe.step_min)
        for name, presence in () if self.roster.site else self.liveness.groups.items():
            # A worker that comes back waits to learn whether anything was rebuilt for it.
            if (
                not presence.up
                and presence.reporting is not None
                and self.members[name].sent_time < step_start
            ):
                out.append(self.members[name].mark(step_start))
        finished = self.watermarks.end is not None and before < self.watermarks.end <= self.frontier
        if finished:
            outages.finish(self.frontier)
            out.append(self._event("replay_finished", self.frontier))
        if self.roster.replay and (finished or self.frontier // 60 > before // 60):
            out.append(Brief(room=self.roster.room, time=self.frontier))

    def _event(self, kind: EventKind, time: int, group: str | None = None) -> Event:
        detail = ALONE if kind == "room_silent" and self._is_alone else ""
        return Event(kind=kind, room=self.roster.room, group=group, time=time, detail=detail)

    def reports(self) -> list[Message]:
        return [report(self.roster, self.frontier, self.members, self.liveness, self.rebuilding)]
