"""The rooms that teach each other, and which of their weights one of them may have.

A room that asks at some minute gets each other room's newest weights from an earlier minute. A replay plays
every room from its own start, so there they must also be from no further into the replay. The answer waits
until those have all come, and so does not depend on which room is ahead.
"""

from bisect import bisect_right
from dataclasses import dataclass, field

import numpy as np

from corrfl_schemas.sharing import ANSWER_MIN, Fit, Replayed, RoomWeights, SharedWeights, next_round
from corrfl_stream.air.sharing.merge import merge
from corrfl_stream.air.sharing.messages import to_fits, to_table
from corrfl_stream.arrays import Floats

FORGET_MIN = 30 * 1440
"""A live room that has sent nothing for this long teaches no more."""
MANY = 16
"""Among more teachers than this, a room's own weights are not left out. One merge then serves all."""


@dataclass
class Member:
    time: int
    """Of its newest message."""
    asks: bool
    replayed: Replayed | None
    unanswered: bool = False
    tables: list[tuple[int, Floats | None]] = field(default_factory=list)
    """By rising time. None is nothing to teach."""

    @property
    def has_ended(self) -> bool:
        return self.replayed is not None and next_round(self.time) >= self.replayed.end

    def last_minute_for(self, asker: "Member") -> int:
        behind_min = asker.replayed.start - self.replayed.start if asker.replayed and self.replayed else 0
        return asker.time - max(behind_min, 1)

    def count_until(self, minute: int) -> int:
        return bisect_right(self.tables, minute, key=lambda entry: entry[0])


@dataclass
class Pool:
    members: dict[str, Member] = field(default_factory=dict)

    def note(self, weights: RoomWeights) -> None:
        known = self.members.get(weights.room)
        tables = known.tables[: known.count_until(weights.time - 1)] if known else []
        tables.append((weights.time, to_table(weights.fits) if weights.fits else None))
        self.members[weights.room] = Member(
            weights.time,
            weights.asks,
            weights.replayed,
            weights.asks,
            tables if weights.replayed else tables[-2:],
        )

    def answers(self) -> list[SharedWeights]:
        """To those that have asked, and can have one by now."""
        alike: dict[tuple[int, Replayed | None], list[str]] = {}
        for room, member in self.members.items():
            if member.unanswered:
                alike.setdefault((member.time, member.replayed), []).append(room)
        return [
            answer
            for rooms in alike.values()
            if self._is_complete(self.members[rooms[0]])
            for answer in self._answer(rooms)
        ]

    def _is_complete(self, asker: Member) -> bool:
        if not asker.replayed or not asker.replayed.waits:
            return True
        return len(self.members) >= asker.replayed.pool.rooms and all(
            other.has_ended or next_round(other.time) > other.last_minute_for(asker)
            for other in self.members.values()
        )

    def _answer(self, rooms: list[str]) -> list[SharedWeights]:
        asker, tables = self.members[rooms[0]], {}
        for room, other in self.members.items():
            count = other.count_until(other.last_minute_for(asker))
            recent = other.replayed or other.time >= asker.time - FORGET_MIN
            if count and recent and (table := other.tables[count - 1][1]) is not None:
                tables[room] = table
        answers, common = [], _merged(list(tables.values()))
        for room in rooms:
            self.members[room].unanswered = False
            apart = room in tables and len(tables) <= MANY
            fits = _merged([table for name, table in tables.items() if name != room]) if apart else common
            teachers = len(tables) - (room in tables)
            answers.append(
                SharedWeights(room=room, time=asker.time + ANSWER_MIN, fits=fits, teachers=teachers)
            )
        return answers

    def forget(self, newest: RoomWeights) -> None:
        """Drop the weights that no room will be given, and with the end of a replay all its rooms."""
        if not newest.replayed:
            since = newest.time - FORGET_MIN
            self.members = {room: member for room, member in self.members.items() if member.time >= since}
        elif len(self.members) >= newest.replayed.pool.rooms:
            self._forget_replayed()

    def _forget_replayed(self) -> None:
        members = self.members.values()
        if all(member.has_ended and not member.unanswered for member in members):
            self.members = {}
            return
        askers = [
            (m.time, m.replayed)
            for m in members
            if m.replayed and m.asks and (m.unanswered or not m.has_ended)
        ]
        first = min((time for time, _ in askers), default=0)
        elapsed_min = min((time - place.start for time, place in askers), default=0)
        last = max((place.end for _, place in askers), default=0)
        for member in members:
            start = member.replayed.start if member.replayed else 0
            needed = max(member.count_until(min(first - 1, start + elapsed_min)) - 1, 0)
            member.tables = member.tables[needed : member.count_until(last)]


def _merged(tables: list[Floats]) -> tuple[Fit, ...]:
    return to_fits(merge(np.array(tables))) if tables else ()
