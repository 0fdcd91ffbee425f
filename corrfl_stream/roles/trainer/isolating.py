"""The trainer on Kafka, where rooms that train together must still fail alone."""

from collections.abc import Iterator, Sequence

from corrfl_schemas.messages import Message
from corrfl_stream.learning.rebuild.autoencoder import TrainingBatch, learn
from corrfl_stream.learning.rebuild.rebuilding import Rebuilding
from corrfl_stream.roles.core.timing import Moment
from corrfl_stream.roles.trainer.role import Trainer
from corrfl_stream.roles.trainer.room import TrainerRoom


class IsolatingTrainer(Trainer):
    """Every room waits in the middle of a step for the joint training, so no error may end that loop."""

    def _advance(self, rooms: Sequence[TrainerRoom], moment: Moment, out: list[Message]) -> None:
        running: dict[str, Iterator[object]] = {
            room.roster.room: room.advance(moment, self.precision, out) for room in rooms
        }
        while running:
            waiting: dict[str, Iterator[object]] = {}
            batches: dict[str, TrainingBatch] = {}
            for name, steps in running.items():
                try:
                    rebuilding = next(steps, None)
                    if isinstance(rebuilding, Rebuilding) and (batch := rebuilding.corrfl.next_batch()):
                        batches[name] = batch
                    if rebuilding:
                        waiting[name] = steps
                except Exception as error:
                    self._fail(name, error, moment, out)
            failed = self._learn(batches, moment, out)
            running = {name: steps for name, steps in waiting.items() if name not in failed}
        super()._advance([], moment, out)

    def _offer(self, name: str, message: Message, moment: Moment, out: list[Message]) -> None:
        """A roster that was made just before its room failed would otherwise never be published."""
        count = self.failed[name].count if name in self.failed else 0
        super()._offer(name, message, moment, out)
        if name in self.failed and self.failed[name].count > count and name in self.rooms:
            out.append(self.rooms[name].roster)

    def _learn(self, batches: dict[str, TrainingBatch], moment: Moment, out: list[Message]) -> set[str]:
        """Returns the rooms that failed. It raises if several all do, as then the device is at fault."""
        errors, before = {}, {name: batch.autoencoder.steps for name, batch in batches.items()}
        try:
            learn(list(batches.values()))
        except Exception:
            for name, batch in batches.items():
                try:
                    learn([batch] if batch.autoencoder.steps == before[name] else [])
                except Exception as error:
                    errors[name] = error
            if len(errors) == len(batches) > 1:
                raise
        for name, failure in errors.items():
            self._fail(name, failure, moment, out)
        return set(errors)
