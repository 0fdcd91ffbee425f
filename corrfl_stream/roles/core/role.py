"""What the worker, trainer, combiner and referee share: each is a set of independent rooms."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from typing import ClassVar, Generic, Protocol, Self, TypeVar

from corrfl_schemas import topics
from corrfl_schemas.blocks import Labels, Readings
from corrfl_schemas.control import FINISHED, Clock, OutageOrder, Position, RetireOrder, Roster
from corrfl_schemas.limits import MAX_ROOMS
from corrfl_schemas.liveness import DeadLetter, Handover
from corrfl_schemas.messages import Message, topic_of
from corrfl_schemas.scores import ServiceReport
from corrfl_schemas.upstream import RoomList, SiteReport
from corrfl_stream.learning.recipe import Recipe
from corrfl_stream.roles.core.codec import Precision
from corrfl_stream.roles.core.pending import Pending
from corrfl_stream.roles.core.retired import Retired
from corrfl_stream.roles.core.timing import Moment, Timeouts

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
        self._unreported: set[str] = set()

    @abstractmethod
    def _open(self, roster: Roster) -> Room: ...

    @abstractmethod
    def _advance(self, rooms: Sequence[Room], moment: Moment, out: list[Message]) -> None:
        """Close every minute that can be closed."""

    def _excuse(self, handover: Handover, moment: Moment) -> None:
        """For roles that wait on workers."""

    def wants(self, topic: str, key: bytes | None) -> bool:
        """False for a record that its key shows to be of no use here, to save decoding it."""
        return topic != topics.CONTROL or not (key or b"").endswith(b"/position")

    def step(
        self, messages: Iterable[Message], now_s: float, caught_up: bool, clock_min: int | None = None
    ) -> list[Message]:
        moment = Moment(now_s, caught_up, self.timeouts, clock_min)
        out: list[Message] = []
        touched: set[str] = set()
        for message in messages:
            if isinstance(message, DeadLetter):
                out.append(message)
            elif isinstance(message, Handover):
                self._excuse(message, moment)
            elif isinstance(message, RetireOrder):
                self._retire(message, moment)
            elif isinstance(message, Roster) and message.site:
                continue  # Its readings stay at its site, and the trainer has its roster from there.
            elif not isinstance(message, _NotForARoom):
                if self._is_retired(message.room, message, moment, out):
                    continue
                self._take(message.room, message, moment, out)
                touched.add(message.room)
        if caught_up:
            out += self.pending.expire(now_s)
            self.retired.expire(now_s)
        rooms = [
            self.rooms[name] for name in sorted(self.rooms if caught_up else touched & self.rooms.keys())
        ]
        before = [room.frontier for room in rooms]
        self._advance(rooms, moment, out)
        self._unreported |= touched | {
            r.roster.room for r, was in zip(rooms, before, strict=True) if r.frontier != was
        }
        self._unreported.update(filter(None, (getattr(message, "room", None) for message in out)))
        return out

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
        return [report for name in names for report in self.rooms[name].reports()]

    def greeting(self) -> list[Message]:
        """What to say before loading state, so that others know to wait."""
        return []

    def reminders(self) -> list[Message]:
        """What to say again after a recovery, in case the crash swallowed it."""
        return []

    def elapsed_min(self) -> int | None:
        """How far the slowest room is into a replay that runs as fast as its consumers."""
        return min(
            (
                room.frontier - room.roster.start if room.frontier < replay.end else FINISHED
                for room in self.rooms.values()
                if (replay := room.roster.replay) and replay.speed is None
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
        if room in self.retired.rooms:
            to.retired.rooms[room] = self.retired.rooms.pop(room)
        self.pending.hand_over(room, to.pending)

    def resume(self, rooms: Iterable[Room]) -> None:
        """Go on with rooms that were stored."""
        self.rooms = {room.roster.room: room for room in rooms}
        self._unreported = set(self.rooms)
