"""The worker: trains the nodes of one group, or of all, in every room of a partition."""

import logging
from collections.abc import Mapping, Sequence

from corrfl_schemas import topics
from corrfl_schemas.blocks import Labels, Readings
from corrfl_schemas.control import Roster
from corrfl_schemas.limits import MAX_ROOMS
from corrfl_schemas.liveness import DeadLetter, Handover
from corrfl_schemas.messages import Message, topic_of
from corrfl_stream.learning.recipe import Recipe
from corrfl_stream.roles.core.codec import Precision
from corrfl_stream.roles.core.role import Role
from corrfl_stream.roles.core.timing import Moment, Timeouts
from corrfl_stream.roles.membership.discovery import Discovery
from corrfl_stream.roles.worker.learned import Learned
from corrfl_stream.roles.worker.room import WorkerRoom as WorkerRoom

log = logging.getLogger(__name__)


class Worker(Role[WorkerRoom]):
    inputs = (topics.CONTROL, topics.MODELS, topics.LABELS, topics.READINGS)

    def __init__(self, recipe: Recipe, timeouts: Timeouts, group: str | None, precision: Precision) -> None:
        super().__init__(f"worker-{group}" if group else "worker", recipe, timeouts, precision)
        self.group = group
        self.discoveries: dict[str, Discovery] = {}
        self.warm: Mapping[str, Learned] = {}
        """By room, what to start from."""

    def wants(self, topic: str, key: bytes | None) -> bool:
        if self.group is None or topic not in (topics.READINGS, topics.MODELS):
            return super().wants(topic, key)
        room, group, *_ = [*(key or b"").decode(errors="replace").split("/"), ""]
        return group == self.group or room not in self.rooms or group not in self.rooms[room].roster.groups

    def _open(self, roster: Roster) -> WorkerRoom:
        saved = self.warm.get(roster.room) or Learned()
        learned = Learned(spares=saved.groups + saved.spares)
        for name, group in roster.groups.items() if self.warm else ():
            if self.group in (None, name) and not learned.spare(group.channels):
                has = (
                    "; ".join(", ".join(spare.channels) for spare in learned.spares) or "no room of that name"
                )
                channels = ", ".join(group.channels)
                log.warning("%s: %s (%s) starts cold: the file has %s", roster.room, name, channels, has)
        return WorkerRoom(self.recipe, roster, self.group, learned)

    def _take(self, room: str, message: Message, moment: Moment, out: list[Message]) -> None:
        known, strangers = self.rooms.get(room), self.discoveries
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
            self.discoveries = {r: seen for r, seen in self.discoveries.items() if r in self.pending.rooms}
            out += filter(None, (seen.sighting(r, moment.now_s) for r, seen in self.discoveries.items()))

    def greeting(self) -> list[Message]:
        return [Handover(group=self.group)]

    def reminders(self) -> list[Message]:
        return [
            group.heartbeat(fresh=False) for room in self.rooms.values() for group in room.groups.values()
        ]
