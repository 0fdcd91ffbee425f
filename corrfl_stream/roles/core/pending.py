"""Where messages wait until a roster names their room, group or node. Topics have no order among them."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from corrfl_schemas.decode import decode
from corrfl_schemas.encode import encode
from corrfl_schemas.limits import MAX_HELD_RECORDS, MAX_NODES
from corrfl_schemas.liveness import DeadLetter
from corrfl_schemas.messages import Message, topic_of

LONGEST_WAIT_S = 6 * 3600.0


class _Record(NamedTuple):
    key: bytes | None
    value: bytes | None
    offset: int = 0
    timestamp: int = 2**62
    """The stamps were checked against the broker's clock when the records first came."""


@dataclass
class PendingRecords:
    """One message's records, kept in their wire form so that they can be saved."""

    topic: str
    key: bytes
    values: list[bytes]


@dataclass
class Pending:
    rooms: dict[str, list[PendingRecords]] = field(default_factory=dict)
    since_s: dict[str, float] = field(default_factory=dict)
    records: int = 0

    def hold(self, room: str, message: Message, now_s: float) -> list[Message]:
        """Keep the message. Returns a dead letter instead if too many wait."""
        key, values = encode(message)
        if self.records + len(values) > MAX_HELD_RECORDS:
            reason = f"over {MAX_HELD_RECORDS} records wait for a roster; is the trainer running?"
            return [DeadLetter(topic=topic_of(message), room=room, reason=reason)]
        self.records += len(values)
        self.rooms.setdefault(room, []).append(PendingRecords(topic_of(message), key, values))
        self.since_s.setdefault(room, now_s)
        return []

    def release(self, room: str) -> list[Message]:
        records: dict[str, list[_Record]] = defaultdict(list)
        for held in self.remove(room):
            records[held.topic] += [_Record(held.key, value) for value in held.values]
        return [message for topic, some in records.items() for message in decode(topic, some)]

    def expire(self, now_s: float) -> list[Message]:
        """Drop what has waited too long. Returns a dead letter for each such room."""
        letters: list[Message] = []
        for room in [room for room, since_s in self.since_s.items() if now_s - since_s > LONGEST_WAIT_S]:
            count, messages = sum(len(held.values) for held in self.rooms[room]), self.release(room)
            senders = ", ".join(sorted({getattr(m, "node", "") or topic_of(m) for m in messages})[:MAX_NODES])
            reason = f"no roster named the sender of {count} records within 6 hours: {senders}"
            letters.append(DeadLetter(topic=topic_of(messages[0]), room=room, reason=reason))
        return letters

    def hand_over(self, room: str, to: "Pending") -> None:
        if room in self.rooms:
            to.since_s[room], to.rooms[room] = self.since_s[room], self.remove(room)
            to.records += sum(len(held.values) for held in to.rooms[room])

    def remove(self, room: str) -> list[PendingRecords]:
        held = self.rooms.pop(room, [])
        self.since_s.pop(room, None)
        self.records -= sum(len(h.values) for h in held)
        return held
