"""The trainer: every room of a partition, with their autoencoders stepped together."""

from collections.abc import Callable, Mapping, Sequence

from corrfl_schemas.control import Roster
from corrfl_stream.learning.rebuild.rebuilding import Rebuilder, Rebuilding, train
from corrfl_stream.learning.recipe import Recipe
from corrfl_stream.roles.core.codec import Precision
from corrfl_stream.roles.core.timing import Timeouts
from corrfl_stream.roles.core.watermarks import Watermarks
from corrfl_stream.roles.trainer.averager import Averager
from corrfl_stream.roles.trainer.room import TrainerRoom


class Trainer(Averager):
    def __init__(self, recipe: Recipe, timeouts: Timeouts, precision: Precision) -> None:
        super().__init__(recipe, timeouts, precision, "trainer")
        self.extra: Mapping[str, Callable[[], Rebuilder]] = {}
        """Makers of more rebuilders, to be scored beside ours. Each room gets its own."""
        self.warm: Mapping[str, Rebuilding] = {}
        """By room, what to start from."""

    def _open(self, roster: Roster) -> TrainerRoom:
        rebuilding = self.warm.get(roster.room) or Rebuilding.start(self.recipe)
        rebuilding.extra = {name: make() for name, make in self.extra.items()}
        return TrainerRoom(self.recipe, roster, Watermarks(roster.start), rebuilding)

    def _train(self, rebuildings: Sequence[Rebuilding]) -> None:
        train(rebuildings)
