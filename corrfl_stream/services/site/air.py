"""One room's controller in a site, which nothing in the federation can disturb. No I/O."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from corrfl_schemas.blocks import Labels
from corrfl_schemas.control import RetireOrder
from corrfl_schemas.messages import Message
from corrfl_stream.air.choices import RoomChoices
from corrfl_stream.air.controller import BlockController
from corrfl_stream.air.readings import device_rows
from corrfl_stream.air.state import AirState, LearnedAir
from corrfl_stream.roles.core.retired import WHOLE_ROOM, Retired
from corrfl_stream.roles.sharing.rounds import Rounds
from corrfl_stream.services.site.stored import RoomInput


@dataclass
class SiteAir:
    room: str
    state: AirState
    rounds: Rounds = field(default_factory=Rounds)
    retired: Retired = field(default_factory=Retired)

    @property
    def is_heard(self) -> bool:
        return self.state.frontier is not None

    @property
    def is_retired(self) -> bool:
        return WHOLE_ROOM in self.retired.rooms.get(self.room, {})

    def obey(self, order: RetireOrder, choices: RoomChoices, now_s: float) -> None:
        self.retired.note(order, now_s)
        if order.undo:
            return
        if order.node:
            self.state.retire(order.node)
        else:
            self.state, self.rounds = AirState.start(LearnedAir.nothing(choices)), Rounds()

    def close(
        self, start: int, run: Sequence[RoomInput], choices: RoomChoices, now_s: float
    ) -> tuple[list[Message], Labels | None]:
        """What the controller makes of the minutes from `start`, and their labels.

        `run` has the inputs of those minutes, all from the same senders.
        """
        self.retired.expire(now_s)
        heard = {node for given in run for node, values in given.readings.items() if values}
        ignored = {node for node in heard if self.retired.ignores(self.room, node, now_s)}
        ignored |= self.retired.rooms.get(self.room, {}).keys()
        if self.is_retired or not (self.is_heard or run[0].readings):
            return [], None
        sensors = [node for node in run[0].co2 if node not in ignored]
        co2 = {node: np.array([given.co2[node] for given in run]) for node in sensors}
        readings = [{node: x for node, x in given.readings.items() if node not in ignored} for given in run]

        controller, out, labels = BlockController(self.room, choices, self.state), list[Message](), []
        first, end = start, start + len(run)
        while first < end:
            out += self.rounds.exchange(controller, first, None)
            stop = min(end, self.rounds.next_stop(first))
            rows = slice(first - start, stop - start)
            made = controller.advance(
                first, stop - first, {node: x[rows] for node, x in co2.items()}, device_rows(readings[rows])
            )
            out, first = [*out, *made.events, made.outlooks], stop
            labels.append(made.labels)
        for minute, said in enumerate(readings, start):
            for node in (node for node, values in said.items() if values):
                self.state.note(node, minute, said[node].items())
        out.append(self.state.report(self.room, end, made.outlooks.last))
        return out, Labels(self.room, np.arange(start, end), np.concatenate(labels), sensors=co2)

    def start_again(self, minute: int, keep_sensors: bool) -> None:
        """Drop all that is in flight, to go on at this minute from what has been learned."""
        before, self.state, self.rounds = self.state, AirState.start(self.state.learned), Rounds()
        self.state.frontier = minute if before.frontier else None
        if keep_sensors:
            self.state.watch = before.watch
            self.state.watch.selector.go_back_to(minute)
