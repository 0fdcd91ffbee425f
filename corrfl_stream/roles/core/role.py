"""What the worker, trainer, combiner and referee share: each is a set of independent rooms.

An error in a room's code leaves `step`, unless the role has been given a `salvage`, as it is on Kafka. Then
only that room fails: it is named in an event, and replaced as `failures.py` describes.
"""

import logging
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import ClassVar, Generic, Protocol, Self, TypeVar

from corrfl_schemas import topics
from corrfl_schemas.blocks import Labels, Readings
from corrfl_schemas.control import FINISHED, Clock, OutageOrder, Position, RetireOrder, Roster
from corrfl_schemas.limits import MAX_ROOMS
from corrfl_schemas.liveness import DeadLetter, Event, Handover
from corrfl_schemas.messages import Block, Message, topic_of
from corrfl_schemas.scores import ServiceReport
from corrfl_schemas.upstream import RoomList, SiteReport
from corrfl_stream.learning.recipe import Recipe
from corrfl_stream.roles.core.codec import Precision
from corrfl_stream.roles.core.failures import (
    KEPT_MIN,
    STEADY_MIN,
    Failure,
    Salvage,
    drop_waiting_input,
    reason_of,
    room_that_raised,
)
from corrfl_stream.roles.core.pending import Pending
from corrfl_stream.roles.core.retired import Retired
from corrfl_stream.roles.core.timing import Moment, Timeouts

log = logging.getLogger(__name__)

_NotForARoom = Clock | Position | OutageOrder | ServiceReport | RoomList | SiteReport


class RoomState(Protocol):
    roster: Roster

    @property
    def frontier(self) -> int:
        """The first minute that is not closed."""

    def enrol(self, roster: Roster, moment: Moment, out: list[Message]) -> None: ...

    def take(self, message: Message, moment: Moment, out: list[Message]) -> bool:
        """False if the message is about a node or group that the roster does not have."""

    def reports(self) -> list[Message]: ...


Room = TypeVar("Room", bound=RoomState)


class Role(ABC, Generic[Room]):
    """The same batches at the same moments always give the same messages. Recovery rests on that."""

    inputs: ClassVar[tuple[str, ...]]
    partitioned: ClassVar[bool] = True
    """False for a role whose input, of all rooms, is on the first partition."""

    def __init__(self, name: str, recipe: Recipe, timeouts: Timeouts, precision: Precision = "exact") -> None:
        self.name = name
        self.recipe = recipe
        self.timeouts = timeouts
        self.precision = precision
        self.rooms: dict[str, Room] = {}
        self.pending = Pending()
        self.retired = Retired()
        self.failed: dict[str, Failure] = {}
        self.salvage: Salvage | None = None
        self._blamed: dict[str, tuple[Exception, Roster | None]] = {}
        """Rooms that have failed between two steps."""
        self._unreported: set[str] = set()

    @abstractmethod
    def _open(self, roster: Roster) -> Room: ...

    @abstractmethod
    def _advance(self, rooms: Sequence[Room], moment: Moment, out: list[Message]) -> None:
        """Close every minute that can be closed."""

    def _on_worker_handover(self, handover: Handover, moment: Moment) -> None:
        """For roles that wait on workers."""

    def _stand_in(self, room: str, start: int, stop: int) -> list[Message]:
        """What to publish for the minutes from `start` to before `stop`, in place of a room that has failed.

        No minute is asked for twice, nor one that the room has published or will. It must not raise.
        """
        return []

    def wants(self, topic: str, key: bytes | None) -> bool:
        """False for a record that its key shows to be of no use here, to save decoding it."""
        return topic != topics.CONTROL or not (key or b"").endswith(b"/position")

    def step(
        self, messages: Iterable[Message], now_s: float, caught_up: bool, clock_min: int | None = None
    ) -> list[Message]:
        moment = Moment(now_s, caught_up, self.timeouts, clock_min)
        out: list[Message] = []
        touched: set[str] = set()
        if self._blamed or self.failed:
            self._tend_failed(moment, out)
        for message in messages:
            if isinstance(message, DeadLetter):
                out.append(message)
            elif isinstance(message, Handover):
                self._on_worker_handover(message, moment)
            elif isinstance(message, RetireOrder):
                self._offer(message.room, message, moment, out)
            elif isinstance(message, Roster) and message.site:
                continue  # Its readings stay at its site, and the trainer has its roster from there.
            elif not isinstance(message, _NotForARoom):
                if self._is_retired(message.room, message, moment, out):
                    continue
                self._offer(message.room, message, moment, out)
                touched.add(message.room)
        if caught_up:
            out += self.pending.expire(now_s)
            self.retired.expire(now_s)
        resting = {name for name in self.failed if self._rests(name, moment)}
        due = self.rooms.keys() if caught_up else touched & self.rooms.keys()
        rooms = [self.rooms[name] for name in sorted(due - resting)]
        before = [room.frontier for room in rooms]
        self._advance_apart(rooms, before, moment, out)
        self._unreported |= touched | {
            r.roster.room for r, was in zip(rooms, before, strict=True) if r.frontier != was
        }
        self._unreported.update(filter(None, (getattr(message, "room", None) for message in out)))
        # A room whose report raises would otherwise fail at every report, and its rest would never end.
        self._unreported -= {name for name in self.failed if self._rests(name, moment)}
        return out

    def _offer(self, name: str, message: Message, moment: Moment, out: list[Message]) -> None:
        failure, roster = self.failed.get(name), message if isinstance(message, Roster) else None
        try:
            if isinstance(message, RetireOrder):
                self._retire(message, moment)
                if not message.node and not message.undo and name not in self.rooms:
                    self.failed.pop(name, None)
            elif not failure or not failure.roster or (roster and roster.retired):
                self._take(name, message, moment, out)
            elif roster and roster.revision > failure.roster.revision:
                failure.roster = roster
        except Exception as error:
            # A room that rests is not replaced again for each message that it cannot take.
            if roster or not self._rests(name, moment):
                self._fail(name, error, moment, out, roster)

    def _advance_apart(
        self, rooms: list[Room], before: list[int], moment: Moment, out: list[Message]
    ) -> None:
        """Advance the rooms, and if one raises go on with those after it. `before` has their frontiers."""
        first, places, aside = 0, {room.roster.room: place for place, room in enumerate(rooms)}, {}
        while True:
            published = len(out)
            try:
                self._advance(rooms[first:], moment, out)
                break
            except Exception as error:
                if not self.salvage or not (name := room_that_raised(error, self.rooms)):
                    raise
                if (place := places.get(name, -1)) >= first:
                    blocks = (m for m in out[published:] if isinstance(m, Block) and m.room == name)
                    said_min = max([before[place], *(int(block.minutes[-1]) + 1 for block in blocks)])
                    self._fail(name, error, moment, out, said_min=said_min)
                    first = place + 1
                elif not self._rests(name, moment):
                    self._fail(name, error, moment, out)
                # `_advance` may look at every room, and this one's successor may raise too.
                if name in self.rooms:
                    aside[name] = self.rooms.pop(name)
        self.rooms |= aside

    def _rests(self, name: str, moment: Moment) -> bool:
        return name in self.failed and moment.now_s < self.failed[name].rests_until_s

    def blame(self, room: str, error: Exception, roster: Roster | None = None) -> None:
        """Have the next step replace a room that failed outside one. Give `roster` if it is not here."""
        if not self.salvage:
            raise error
        self._blamed[room] = error, roster

    @property
    def has_blamed(self) -> bool:
        return bool(self._blamed)

    def _fail(
        self,
        name: str,
        error: Exception,
        moment: Moment,
        out: list[Message],
        roster: Roster | None = None,
        said_min: int | None = None,
    ) -> None:
        """Name the room, and replace it. `said_min` is how far it had published, if not to its frontier."""
        if not self.salvage:
            raise error
        old = self.rooms.get(name)
        if old and (not roster or roster.revision < old.roster.revision):
            roster = old.roster
        if old:
            reached = old.frontier
        else:
            reached = moment.clock_min - 1 if moment.clock_min and not (roster and roster.replay) else 0
            reached = max(reached, roster.start if roster else 0)
        failure = self.failed.setdefault(name, Failure(reached if said_min is None else said_min))
        if not failure.count or failure.recovered:
            detail = f"The {self.name} met an error in this room, which it starts again: {reason_of(error)}"
            out.append(Event(kind="room_failed", room=name, time=reached, detail=detail))
            log.error("The %s met an error in %s, which it starts again", self.name, name, exc_info=error)
        else:
            log.error("The %s met an error in %s again: %s", self.name, name, reason_of(error))
        if said_min is not None and (start := max(said_min, failure.minute)) < reached:
            out += self._stand_in(name, start, reached)
        failure.minute = max(failure.minute, reached)
        if old and not failure.cold:
            with suppress(Exception):
                failure.learned = self.salvage.pack(old)
        failure.note(moment.now_s)
        if roster:
            self._replace(roster, failure, moment)

    def _replace(self, roster: Roster, failure: Failure, moment: Moment) -> Exception | None:
        """Open the room again at `failure.minute`, with all that can be kept. Returns why it cannot be."""
        old, last_error = self.rooms.pop(roster.room, None), None
        learned = None if failure.cold else failure.learned
        for keeps_learned, keeps_place in ((True, True), (True, False), (False, True), (False, False)):
            try:
                room = self._open_at(roster, failure.minute, learned if keeps_learned else None, moment)
                # The federation's rooms count their records for each other, and must go on counting.
                if old and keeps_place and (take_place_of := getattr(room, "take_place_of", None)):
                    take_place_of(old)
                    drop_waiting_input(room)
            except Exception as error:
                last_error = error
            else:
                self.rooms[roster.room], failure.roster = room, None
                failure.cold = failure.learned is not None and (failure.cold or not keeps_learned)
                return None
        failure.roster = roster
        return last_error

    def _open_at(self, roster: Roster, minute: int, learned: bytes | None, moment: Moment) -> Room:
        later, warm = roster.model_copy(update={"start": max(roster.start, minute)}), vars(self).get("warm")
        try:
            vars(self)["warm"] = (
                {roster.room: self.salvage.unpack(learned)} if self.salvage and learned else {}
            )
            room = self._open(later)
        finally:
            vars(self)["warm"] = warm
        room.enrol(later, moment, [])
        room.roster = roster
        return room

    def _tend_failed(self, moment: Moment, out: list[Message]) -> None:
        """Stand in for the rooms that rest, wake those that have rested, and say which have recovered."""
        blamed, self._blamed = self._blamed, {}
        for name, (error, roster) in blamed.items():
            self._fail(name, error, moment, out, roster)
        for name, failure in list(self.failed.items()):
            room = self.rooms.get(name)
            roster = room.roster if room else failure.roster
            if self._rests(name, moment) or not roster:
                live = not roster or not roster.replay
                if live and moment.caught_up and (stop := moment.clock_min or 0) > failure.minute:
                    if instead := self._stand_in(name, max(failure.minute, stop - STEADY_MIN), stop):
                        out += instead
                        failure.minute, failure.stood_in = stop, True
                    elif not roster and moment.now_s > failure.rests_until_s + 60 * STEADY_MIN:
                        del self.failed[name]
            elif not room or failure.stood_in:
                failure.stood_in = False
                if refusal := self._replace(roster, failure, moment):
                    self._fail(name, refusal, moment, out, roster)
            elif (steady_min := room.frontier - failure.minute) >= STEADY_MIN:
                if not failure.recovered:
                    failure.recovered, lost = True, " It has had to learn afresh." * failure.cold
                    detail = f"The {self.name} has run this room for an hour without an error.{lost}"
                    out.append(Event(kind="room_recovered", room=name, time=room.frontier, detail=detail))
                if not failure.cold or steady_min >= KEPT_MIN:
                    del self.failed[name]

    @property
    def failing(self) -> list[str]:
        """The rooms that have failed, and have yet to recover."""
        return sorted(name for name, failure in self.failed.items() if not failure.recovered)

    @property
    def last_failures(self) -> set[tuple[str, int, float]]:
        """It gains an item with every failure. Only the first of a room's failures makes an event."""
        return {(name, failure.count, failure.rests_until_s) for name, failure in self.failed.items()}

    def _retire(self, order: RetireOrder, moment: Moment) -> None:
        """The room or node itself goes with the roster that answers the order."""
        self.retired.note(order, moment.now_s)

    def _is_retired(self, room: str, message: Message, moment: Moment, out: list[Message]) -> bool:
        if not self.retired.rooms or isinstance(message, Roster):
            return False
        node = message.node if isinstance(message, Readings) else None
        if not (retiree := self.retired.ignores(room, node, moment.now_s)):
            return False
        sends = isinstance(message, Readings | Labels) and topics.READINGS in self.inputs
        if sends and retiree.for_good and not retiree.announced:
            retiree.announced = True
            reason = f"{node or room} still sends, but was retired; `corrfl retire --undo` lets it join again"
            out.append(DeadLetter(topic=topic_of(message), room=room, reason=reason))
        return True

    def _take(self, room: str, message: Message, moment: Moment, out: list[Message]) -> None:
        if isinstance(message, Roster):
            self._enrol(message, moment, out)
            return
        known = self.rooms.get(room)
        if known and known.roster.replay and getattr(message, "time", 0) > known.roster.replay.end:
            out.append(
                DeadLetter(
                    topic=topic_of(message), room=room, reason="its time is past the end of the replay"
                )
            )
        elif not known or not known.take(message, moment, out):
            out += self.pending.hold(room, message, moment.now_s)

    def _enrol(self, roster: Roster, moment: Moment, out: list[Message]) -> None:
        known = self.rooms.get(roster.room)
        if known and roster.revision <= known.roster.revision:
            return
        if roster.retired:
            self._close_room(roster.room)
            return
        if roster.revision == 1:
            self.retired.reopen(roster.room)
        if reason := self._objection(roster):
            out.append(DeadLetter(topic=topic_of(roster), room=roster.room, reason=reason))
            return
        room = self.rooms[roster.room] = known or self._open(roster)
        room.enrol(roster, moment, out)
        since_s = self.pending.since_s.get(roster.room, moment.now_s)
        for message in self.pending.release(roster.room):
            if not self._is_retired(roster.room, message, moment, out):
                self._take(roster.room, message, moment, out)
        if roster.room in self.pending.since_s:
            self.pending.since_s[roster.room] = since_s

    def _close_room(self, room: str) -> None:
        self.rooms.pop(room, None)
        self.failed.pop(room, None)
        self.pending.remove(room)

    def _objection(self, roster: Roster) -> str | None:
        if len(roster.channels_by_node) != sum(len(group.nodes) for group in roster.groups.values()):
            return "a node may be in only one group"
        if roster.room not in self.rooms:
            full = len(self.rooms) >= MAX_ROOMS
            return f"a partition holds at most {MAX_ROOMS} rooms; use more partitions" if full else None
        known = self.rooms[roster.room].roster
        for name, group in known.groups.items():
            new = roster.groups.get(name)
            shrinks = new is None or group.nodes.keys() - new.nodes.keys()
            if (new and new.channels != group.channels) or (shrinks and known.replay):
                return f"a roster may add nodes and groups, but this one changes {name}"
        if used := next((name for name in roster.groups.keys() - known.groups if known.has_had(name)), None):
            return f"the name {used} was a retired group's"
        return None

    def reports(self) -> list[Message]:
        """Running totals for the rooms that changed since the last call, or since `resume`."""
        names, self._unreported = sorted(self._unreported & self.rooms.keys()), set()
        reports: list[Message] = []
        for name in names:
            try:
                reports += self.rooms[name].reports()
            except Exception as error:
                self.blame(name, error)
        return reports

    def greeting(self) -> list[Message]:
        """What to say before loading state, so that others know to wait."""
        return []

    def reminders(self) -> list[Message]:
        """What to say again after a recovery, in case the crash swallowed it."""
        return []

    def elapsed_min(self) -> int | None:
        """How far the slowest room is into a replay that runs as fast as its consumers."""
        failing = set(self.failing)
        return min(
            (
                room.frontier - room.roster.start if room.frontier < replay.end else FINISHED
                for name, room in self.rooms.items()
                if (replay := room.roster.replay) and replay.speed is None and name not in failing
            ),
            default=None,
        )

    def lose_input(self, lost: Collection[str]) -> None:
        """Records of these topics are gone unread. The gap that follows is no fault of the rooms."""

    def hand_over(self, room: str, to: Self) -> None:
        """Move all that is kept of a room to the role of another partition."""
        if room in self.rooms:
            to.rooms[room] = self.rooms.pop(room)
            to._unreported.add(room)
        if room in self.failed:
            to.failed[room] = self.failed.pop(room)
        if room in self.retired.rooms:
            to.retired.rooms[room] = self.retired.rooms.pop(room)
        self.pending.hand_over(room, to.pending)

    def resume(self, rooms: Iterable[Room]) -> None:
        """Go on with rooms that were stored."""
        self.rooms = {room.roster.room: room for room in rooms}
        self._unreported = set(self.rooms)
