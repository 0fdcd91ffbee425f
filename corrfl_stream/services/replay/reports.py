"""A producer's reports: that it runs, and where it sends nothing on purpose."""

import shlex
import sys
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from corrfl_producers.replay import LABELS, Replayer, withholds
from corrfl_producers.room import Room, Series
from corrfl_schemas.control import OutageOrder
from corrfl_schemas.scores import MAX_PAUSES, Pause, ProducerReport
from corrfl_schemas.sensing import SILENT_INTERVALS

LEAST_EVERY_S = 1.0
ROOMS_A_SECOND = 50


@dataclass
class Reporter:
    replayer: Replayer
    command: str = field(default_factory=lambda: shlex.join(["corrfl", *sys.argv[1:]]))

    def __post_init__(self) -> None:
        source = self.replayer.source
        self._rooms = [room for room in self.replayer.rooms if source == LABELS or source in room.groups]
        self._gaps = {room.name: _gaps(room, self._series(room)) for room in self._rooms}
        self._every_s = max(LEAST_EVERY_S, len(self._rooms) / ROOMS_A_SECOND)
        self._due_s = -np.inf
        self._orders: list[OutageOrder] = []

    def reports(self, now_s: float) -> list[ProducerReport]:
        """The list is empty until reports are due, or the outage orders have changed."""
        if now_s < self._due_s and self._orders == self.replayer.orders:
            return []
        self._due_s, self._orders = now_s + self._every_s, list(self.replayer.orders)
        by_room = defaultdict(list)
        for order in self._orders:
            by_room[order.room].append(order)
        return [self._report(room, by_room[room.name]) for room in self._rooms]

    def _series(self, room: Room) -> tuple[Series, ...]:
        return (room.labels,) if self.replayer.source == LABELS else room.groups[self.replayer.source]

    def _report(self, room: Room, orders: list[OutageOrder]) -> ProducerReport:
        time = min(room.start + self.replayer.elapsed_min, room.end)
        cuts = [
            Pause(start=order.start, end=order.end, cut=order.group)
            for order in orders
            if order.start <= time
            and order.start < order.end
            and withholds(order, self.replayer.source, self._series(room)[0])
        ]
        gaps = self._gaps[room.name]
        begun = gaps[: gaps[:, 0].searchsorted(time, "right")][-MAX_PAUSES // 2 :]
        return ProducerReport(
            room=room.name,
            source=self.replayer.source,
            time=time,
            pauses=(
                *(Pause(start=start, end=end, cut=None) for start, end in begun.tolist()),
                *sorted(cuts, key=lambda pause: pause.end)[-MAX_PAUSES // 2 :],
            ),
            every_s=self._every_s,
            command=self.command[:4000],
        )


def _gaps(room: Room, nodes: tuple[Series, ...]) -> NDArray[np.int64]:
    """(gaps, 2): the start and end of each time in which none of the nodes has its usual readings."""
    minutes = np.unique(np.concatenate([[room.start - 1, room.end], *(node.minutes for node in nodes)]))
    long = np.diff(minutes) > SILENT_INTERVALS * max(node.interval_min for node in nodes)
    return np.stack((minutes[:-1][long] + 1, minutes[1:][long]), axis=1)
