"""The weights of a pool of rooms that teach each other, and the answers to the rooms that ask.

A room that asks at some minute gets each other room's newest weights from an earlier minute. A replay plays
every room from its own start, so there they must also be from no further into the replay. The answer waits
until those have all come, and so does not depend on which room is ahead.
"""

from bisect import bisect_right
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from corrfl_schemas.sensing import FORGET_MIN
from corrfl_schemas.sharing import ANSWER_MIN, Fit, Replayed, RoomWeights, SharedWeights, next_round
from corrfl_stream.air.sharing.fits import merge, to_fits, to_table
from corrfl_stream.arrays import Floats

MANY = 16
"""Among more teachers than this, a room's own weights are not left out. One merge then serves all."""


@dataclass
class Contributor:
    """What one room has sent."""

    time: int
    """The minute of its newest message."""
    asks: bool
    replayed: Replayed | None
    unanswered: bool = False
    tables: list[tuple[int, Floats | None]] = field(default_factory=list)
    """Its weights by rising minute, with None where it had nothing to teach."""

    @property
    def has_ended(self) -> bool:
        return self.replayed is not None and next_round(self.time) >= self.replayed.end

    def last_minute_for(self, asker: "Contributor") -> int:
        """The last minute whose weights that room may be given."""
        behind_min = asker.replayed.start - self.replayed.start if asker.replayed and self.replayed else 0
        return asker.time - max(behind_min, 1)

    def count_until(self, minute: int) -> int:
        """How many of its tables are from this minute or earlier."""
        return bisect_right(self.tables, minute, key=lambda entry: entry[0])


@dataclass
class WeightStore:
    rooms: dict[str, Contributor] = field(default_factory=dict)

    def note(self, weights: RoomWeights) -> None:
        known = self.rooms.get(weights.room)
        tables = known.tables[: known.count_until(weights.time - 1)] if known else []
        tables.append((weights.time, to_table(weights.fits) if weights.fits else None))
        self.rooms[weights.room] = Contributor(
            weights.time,
            weights.asks,
            weights.replayed,
            weights.asks,
            tables if weights.replayed else tables[-2:],
        )

    def answers(self) -> list[SharedWeights]:
        """The answers to the rooms that have asked, as far as all the weights for them have come."""
        alike: dict[tuple[int, Replayed | None], list[str]] = {}
        for room, other in self.rooms.items():
            if other.unanswered:
                alike.setdefault((other.time, other.replayed), []).append(room)
        return [
            answer
            for rooms in alike.values()
            if self._is_complete(self.rooms[rooms[0]])
            for answer in self._answer(rooms)
        ]

    def _is_complete(self, asker: Contributor) -> bool:
        """Whether every room has sent the weights that this one may be given. Only replays wait for that."""
        if not asker.replayed or not asker.replayed.waits:
            return True
        return len(self.rooms) >= asker.replayed.pool.rooms and all(
            other.has_ended or next_round(other.time) > other.last_minute_for(asker)
            for other in self.rooms.values()
        )

    def _answer(self, rooms: list[str]) -> list[SharedWeights]:
        asker, tables = self.rooms[rooms[0]], {}
        for room, other in self.rooms.items():
            count = other.count_until(other.last_minute_for(asker))
            recent = other.replayed or other.time >= asker.time - FORGET_MIN
            if count and recent and (table := other.tables[count - 1][1]) is not None:
                tables[room] = table
        answers, common = [], cache(lambda: _merged(list(tables.values())))
        for room in rooms:
            self.rooms[room].unanswered = False
            apart = room in tables and len(tables) <= MANY
            fits = _merged([table for name, table in tables.items() if name != room]) if apart else common()
            teachers = len(tables) - (room in tables)
            answers.append(
                SharedWeights(room=room, time=asker.time + ANSWER_MIN, fits=fits, teachers=teachers)
            )
        return answers

    def forget(self, newest: RoomWeights) -> None:
        """Drop the weights that no room will be given, and with the end of a replay all its rooms."""
        if not newest.replayed:
            since = newest.time - FORGET_MIN
            self.rooms = {room: other for room, other in self.rooms.items() if other.time >= since}
        elif len(self.rooms) >= newest.replayed.pool.rooms:
            self._forget_replayed()

    def _forget_replayed(self) -> None:
        contributors = self.rooms.values()
        if all(other.has_ended and not other.unanswered for other in contributors):
            self.rooms = {}
            return
        askers = [
            (m.time, m.replayed)
            for m in contributors
            if m.replayed and m.asks and (m.unanswered or not m.has_ended)
        ]
        first = min((time for time, _ in askers), default=0)
        elapsed_min = min((time - place.start for time, place in askers), default=0)
        last = max((place.end for _, place in askers), default=0)
        for other in contributors:
            start = other.replayed.start if other.replayed else 0
            needed = max(other.count_until(min(first - 1, start + elapsed_min)) - 1, 0)
            other.tables = other.tables[needed : other.count_until(last)]


def _merged(tables: list[Floats]) -> tuple[Fit, ...]:
    return to_fits(merge(np.array(tables))) if tables else ()
