"""The combiner makes each room's forecast every minute, and announces when its labels stop."""

from collections.abc import Collection

from corrfl_schemas import topics
from corrfl_schemas.control import Roster
from corrfl_schemas.liveness import Handover, Sighting
from corrfl_schemas.messages import Message
from corrfl_stream.federation.combiner.room import CombinerRoom
from corrfl_stream.learning.recipe import Recipe
from corrfl_stream.roles.core.role import Role
from corrfl_stream.roles.core.timing import Moment, Timeouts


class Combiner(Role[CombinerRoom]):
    inputs = (topics.CONTROL, topics.LABELS, topics.FORECASTS, topics.HEARTBEATS)

    def __init__(self, recipe: Recipe, timeouts: Timeouts) -> None:
        super().__init__("combiner", recipe, timeouts)

    def _open(self, roster: Roster) -> CombinerRoom:
        return CombinerRoom.start(self.recipe, roster)

    def _take(self, room: str, message: Message, moment: Moment, out: list[Message]) -> None:
        if type(message) is not Sighting:
            super()._take(room, message, moment, out)

    def _advance_room(self, room: CombinerRoom, moment: Moment, out: list[Message]) -> None:
        timed_out = room.labels_timed_out
        room.advance(moment, out)
        if room.labels_timed_out != timed_out:
            self._unreported.add(room.roster.room)

    def _on_worker_handover(self, handover: Handover, moment: Moment) -> None:
        for room in self.rooms.values():
            room.watermarks.on_worker_handover(handover, moment.now_s)

    def lose_input(self, lost: Collection[str]) -> None:
        if topics.LABELS in lost:
            for room in self.rooms.values():
                room.watch.expected_from = None
