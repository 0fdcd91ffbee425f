"""The trainer: every room of a partition, with their autoencoders stepped together."""

from collections.abc import Callable, Mapping, Sequence

from corrfl_schemas import topics
from corrfl_schemas.control import Roster
from corrfl_schemas.liveness import Sighting
from corrfl_schemas.messages import Message
from corrfl_stream.learning.rebuild.rebuilding import Rebuilder, Rebuilding, train
from corrfl_stream.learning.recipe import Recipe
from corrfl_stream.roles.core.codec import Precision
from corrfl_stream.roles.core.server import Server
from corrfl_stream.roles.core.timing import Moment, Timeouts
from corrfl_stream.roles.core.watermarks import Watermarks
from corrfl_stream.roles.membership.discovery import revise
from corrfl_stream.roles.trainer.room import TrainerRoom


class Trainer(Server[TrainerRoom]):
    inputs = (topics.CONTROL, topics.WEIGHTS, topics.HEARTBEATS)

    def __init__(self, recipe: Recipe, timeouts: Timeouts, precision: Precision) -> None:
        super().__init__("trainer", recipe, timeouts, precision)
        self.extra: Mapping[str, Callable[[], Rebuilder]] = {}
        """Makers of more rebuilders, to be scored beside ours. Each room gets its own."""
        self.warm: Mapping[str, Rebuilding] = {}
        """By room, what to start from."""

    def _open(self, roster: Roster) -> TrainerRoom:
        rebuilding = self.warm.get(roster.room) or Rebuilding.start(self.recipe)
        rebuilding.extra = {name: make() for name, make in self.extra.items()}
        return TrainerRoom(self.recipe, roster, Watermarks(roster.start), rebuilding)

    def _take(self, room: str, message: Message, moment: Moment, out: list[Message]) -> None:
        if not isinstance(message, Sighting):
            super()._take(room, message, moment, out)
        elif roster := revise(self.rooms[room].roster if room in self.rooms else None, message):
            self._enrol(roster, moment, out)
            if room in self.rooms:
                out.append(roster)

    def _advance(self, rooms: Sequence[TrainerRoom], moment: Moment, out: list[Message]) -> None:
        running = [room.advance(moment, self.precision, out) for room in rooms]
        while stepped := [(steps, ready) for steps in running if (ready := next(steps, None))]:
            train([ready for _, ready in stepped])
            running = [steps for steps, _ in stepped]
