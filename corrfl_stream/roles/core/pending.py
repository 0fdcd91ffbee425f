"""Where messages wait until a roster names their room, group or node. Topics have no order among them."""

from dataclasses import dataclass, field
from typing import NamedTuple

from corrfl_schemas.decode import decode
from corrfl_schemas.encode import encode
from corrfl_schemas.limits import MAX_HELD_RECORDS
from corrfl_schemas.liveness import DeadLetter
from corrfl_schemas.messages import Message, topic_of

STAY_S = 6 * 3600.0


class _Record(NamedTuple):
    key: bytes | None
    value: bytes | None
    offset: int = 0
    timestamp: int = 2**62


@dataclass
class PendingRecords:
    """In their wire form, which can be saved."""

    topic: str
    key: bytes
    values: list[bytes]


@dataclass
class Pending:
    rooms: dict[str, list[PendingRecords]] = field(default_factory=dict)
    since_s: dict[str, float] = field(default_factory=dict)
    records: int = 0

    def hold(self, room: str, message: Message, now_s: float) -> list[Message]:
        key, values = encode(message)
        if self.records + len(values) > MAX_HELD_RECORDS:
            reason = f"over {MAX_HELD_RECORDS} records wait for a roster; is the trainer running?"
            return [DeadLetter(topic=topic_of(message), room=room, reason=reason)]
        self.records += len(values)
        self.rooms.setdefault(room, []).append(PendingRecords(topic_of(message), key, values))
        self.since_s.setdefault(room, now_s)
        return []

    def release(self, room: str) -> list[Message]:
        return [
            m
            for held in self._remove(room)
            for m in decode(held.topic, [_Record(held.key, v) for v in held.values])
        ]

    def expire(self, now_s: float) -> list[Message]:
        letters: list[Message] = []
        for room in [room for room, since_s in self.since_s.items() if now_s - since_s > STAY_S]:
            held = self._remove(room)
            reason = (
                f"no roster named the sender of {sum(len(h.values) for h in held)} records within 6 hours"
            )
            letters.append(DeadLetter(topic=held[0].topic, room=room, reason=reason))
        return letters

    def _remove(self, room: str) -> list[PendingRecords]:
        held = self.rooms.pop(room, [])
        self.since_s.pop(room, None)
        self.records -= sum(len(h.values) for h in held)
        return held
