"""A room's side of the sharing: when it sends its weights, which is a *round*, and when answers apply."""

from dataclasses import dataclass

from corrfl_schemas.control import Roster
from corrfl_schemas.sharing import ANSWER_MIN, Replayed, RoomWeights, SharedWeights, next_round
from corrfl_stream.air.controller import BlockController
from corrfl_stream.roles.core.timing import PATIENCE_S, START_S, Moment

WAIT_S = START_S + PATIENCE_S
"""Another room of the replay may itself be waiting for a producer to start."""


@dataclass
class Rounds:
    next_at: int = 0
    """The minute at which the room next sends its weights."""
    answer: SharedWeights | None = None
    """An answer that has yet to take effect."""
    awaited_at: int | None = None
    """In a replay, the minute that cannot close without an answer."""
    waiting_since_s: float | None = None
    gave_up: bool = False
    """Once an answer has failed to come, a replayed room waits no more than a live one does."""

    def place_in(self, roster: Roster) -> Replayed | None:
        """The room's place in its replay, or None if it is live or is replayed alone."""
        if not roster.replay or not roster.replay.pool:
            return None
        return Replayed(
            pool=roster.replay.pool, start=roster.start, end=roster.replay.end, waits=not self.gave_up
        )

    def exchange(
        self, controller: BlockController, minute: int, replayed: Replayed | None
    ) -> list[RoomWeights]:
        """Before this minute closes, give the room any answer that is due. Returns the weights to send."""
        if self.answer and self.answer.time <= minute:
            controller.borrow(self.answer)
            self.answer = None
        if minute < self.next_at:
            return []
        weights = controller.weights(minute, replayed)
        is_first, self.next_at = not self.next_at, next_round(minute)
        # Rooms that start warm in the same minute have something to teach only from the next.
        if is_first and weights.asks and not replayed:
            self.next_at = min(self.next_at, minute + 2 * ANSWER_MIN)
        if weights.asks and replayed and replayed.waits:
            self.awaited_at = minute + ANSWER_MIN
        return [weights]

    def receive(self, answer: SharedWeights) -> None:
        """A site's room may be answered twice, by its site and by the centre. More teachers win."""
        held = self.answer
        if answer.time > self.next_at + ANSWER_MIN:
            return
        if not held or (answer.time, answer.teachers) >= (held.time, held.teachers):
            self.answer = answer
        if answer.time == self.awaited_at:
            self.awaited_at = self.waiting_since_s = None

    def holds_up(self, minute: int, moment: Moment) -> bool:
        """Whether this minute must wait for an answer, which happens only in a replay."""
        if self.awaited_at is None or minute < self.awaited_at:
            return False
        if self.waiting_since_s is None:
            self.waiting_since_s = moment.now_s
        if moment.caught_up and moment.now_s - self.waiting_since_s > WAIT_S:
            self.awaited_at, self.waiting_since_s, self.gave_up = None, None, True
        return not self.gave_up

    def next_stop(self, minute: int) -> int:
        """The first minute after this one at which something is due."""
        return min(at for at in (self.next_at, *self._answers_at) if at > minute)

    def can_pass(self, controller: BlockController, minute: int) -> bool:
        """Whether the rounds after this minute need no stop, as the room neither asks nor waits."""
        return not controller.borrows and all(at <= minute for at in self._answers_at)

    def pass_until(self, stop: int) -> list[int]:
        """The rounds before `stop`, whose weights the caller now has to send."""
        passed = []
        while self.next_at < stop:
            passed.append(self.next_at)
            self.next_at = next_round(self.next_at)
        return passed

    @property
    def _answers_at(self) -> list[int]:
        return [at for at in (self.awaited_at, self.answer.time if self.answer else None) if at is not None]
