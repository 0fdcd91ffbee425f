"""The worker: trains the nodes of one group, or of all, in every room of a partition."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from corrfl_schemas import topics
from corrfl_schemas.blocks import Labels, Readings
from corrfl_schemas.control import Roster
from corrfl_schemas.limits import MAX_ROOMS
from corrfl_schemas.liveness import DeadLetter, Handover
from corrfl_schemas.messages import Message, topic_of
from corrfl_schemas.weights import WeightsRecord
from corrfl_stream.learning.recipe import Recipe
from corrfl_stream.roles import snapshot
from corrfl_stream.roles.core.codec import Precision
from corrfl_stream.roles.core.role import Role
from corrfl_stream.roles.core.timing import Moment, Timeouts
from corrfl_stream.roles.membership.discovery import Discovery
from corrfl_stream.roles.worker.group import GroupWorker
from corrfl_stream.roles.worker.warm import Seed, sow


@dataclass
class WorkerRoom:
    recipe: Recipe
    roster: Roster
    only: str | None
    groups: dict[str, GroupWorker] = field(default_factory=dict)
    seeds: list[Seed] | None = None
    """After a warm start. They are kept for the nodes that join later."""

    @property
    def frontier(self) -> int:
        nothing_to_do = self.roster.replay.end if self.roster.replay else self.roster.start
        return min((group.merge.frontier for group in self.groups.values()), default=nothing_to_do)

    def enrol(self, roster: Roster, moment: Moment, out: list[Message]) -> None:
        self.roster = roster
        for name in roster.groups:
            if self.only in (None, name):
                if name not in self.groups:
                    self.groups[name] = GroupWorker.start(name, self.recipe, roster)
                if self.seeds is not None:
                    sow(self.seeds, self.groups[name].cohort, self.recipe, roster, name)
                self.groups[name].enrol(roster, moment.now_s)

    def group_of(self, node: str) -> str | None:
        return next((name for name, group in self.roster.groups.items() if node in group.nodes), None)

    def take(self, message: Message, moment: Moment, out: list[Message]) -> bool:
        if isinstance(message, Labels):
            for group in self.groups.values():
                group.take(message, moment.now_s, out)
        elif isinstance(message, Readings | WeightsRecord):
            name = self.group_of(message.node) if isinstance(message, Readings) else message.group
            if name in self.groups:
                self.groups[name].take(message, moment.now_s, out)
            return name in self.roster.groups
        return True

    def reports(self) -> list[Message]:
        return [group.report() for group in self.groups.values()]


@dataclass
class _Front:
    strangers: dict[str, Discovery] = field(default_factory=dict)


class Worker(Role[WorkerRoom]):
    inputs = (topics.CONTROL, topics.MODELS, topics.LABELS, topics.READINGS)
    room_type = WorkerRoom

    def __init__(self, recipe: Recipe, timeouts: Timeouts, group: str | None, precision: Precision) -> None:
        super().__init__(f"worker-{group}" if group else "worker", recipe, timeouts, precision)
        self.group = group
        self.front = _Front()
        self.warm: Mapping[str, list[Seed]] = {}
        """By room, what to start from."""

    def wants(self, topic: str, key: bytes | None) -> bool:
        if self.group is None or topic not in (topics.READINGS, topics.MODELS):
            return super().wants(topic, key)
        room, group, *_ = [*(key or b"").decode(errors="replace").split("/"), ""]
        return group == self.group or room not in self.rooms or group not in self.rooms[room].roster.groups

    def _open(self, roster: Roster) -> WorkerRoom:
        seeds = self.warm.get(roster.room, []) if self.warm else None
        return WorkerRoom(self.recipe, roster, self.group, seeds=seeds)

    def _take(self, room: str, message: Message, moment: Moment, out: list[Message]) -> None:
        known, strangers = self.rooms.get(room), self.front.strangers
        if isinstance(message, Roster):
            strangers.pop(room, None)  # Those it does not name are met again as the lobby empties.
        elif isinstance(message, Readings | Labels) and (
            not known or (isinstance(message, Readings) and not known.group_of(message.node))
        ):
            reason: str | None = None
            if not known and room not in strangers and len(self.rooms.keys() | strangers.keys()) >= MAX_ROOMS:
                reason = f"a partition holds at most {MAX_ROOMS} rooms; use more partitions"
            elif isinstance(message, Labels):
                strangers.setdefault(room, Discovery()).meet_labels(message)
            else:
                reason = strangers.setdefault(room, Discovery()).meet(
                    message, known.roster if known else None
                )
            if reason:
                out.append(DeadLetter(topic=topic_of(message), room=room, reason=reason))
                return
        super()._take(room, message, moment, out)

    def _advance(self, rooms: Sequence[WorkerRoom], moment: Moment, out: list[Message]) -> None:
        for room in rooms:
            for group in room.groups.values():
                group.advance(moment, self.precision, out)
        if moment.caught_up:
            strangers = {
                room: seen for room, seen in self.front.strangers.items() if room in self.lobby.rooms
            }
            out += filter(None, (seen.sighting(room, moment.now_s) for room, seen in strangers.items()))
            self.front.strangers = strangers

    def greeting(self) -> list[Message]:
        return [Handover(group=self.group)]

    def reminders(self) -> list[Message]:
        return [
            group.heartbeat(fresh=False) for room in self.rooms.values() for group in room.groups.values()
        ]

    def save(self) -> Iterator[bytes]:
        yield snapshot.save(self.front)
        yield from super().save()

    def restore(self, parts: Iterable[bytes]) -> None:
        rest = iter(parts)
        self.front = snapshot.restore(_Front, next(rest))
        super().restore(rest)
