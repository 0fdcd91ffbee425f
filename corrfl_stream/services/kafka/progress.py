"""A role on one partition, and how far it has read: all that a checkpoint holds."""

import time
from collections import deque
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

from corrfl_schemas.decode import decode
from corrfl_schemas.fields import minute_at
from corrfl_schemas.liveness import DeadLetter
from corrfl_schemas.messages import Message, topic_of
from corrfl_stream.roles.checkpoint import Manifest, Step
from corrfl_stream.roles.core.role import Role
from corrfl_stream.roles.saving import blame_unsavable, save
from corrfl_stream.roles.warm_start import Recipe
from corrfl_stream.services.kafka import threads
from corrfl_stream.services.kafka.checkpoints import Checkpoints, Draft
from corrfl_stream.services.kafka.clients import INTERRUPTIONS, partition_of
from corrfl_stream.services.kafka.feed import Batch
from corrfl_stream.storage.model import VERSION

IN_MANIFEST = Manifest.model_fields.keys() - {"version", "generation", "chunks", "recipe"}
"""The fields that a `RoleProgress` and a `Manifest` share."""


@dataclass
class RoleProgress:
    role: Role[Any]
    checkpoints: Checkpoints
    partitions: int
    offsets: dict[str, int] = field(default_factory=dict)
    topic_ids: dict[str, str] = field(default_factory=dict)
    moved_at_s: float | None = None
    now_s: float = 0
    dead_letters: int = 0
    lost_inputs: int = 0
    news: list[Message] = field(default_factory=list)
    """Messages that recovery made, to commit with the next checkpoint."""

    @property
    def partition(self) -> int:
        return self.checkpoints.partition

    def decode(self, batch: Batch) -> list[Message]:
        messages: list[Message] = []
        for topic in self.role.inputs:
            records = self._records(topic, batch)
            wanted = {key: self.role.wants(topic, key) for key in {record.key for record in records}}
            messages += decode(topic, [record for record in records if wanted[record.key]])
        return messages

    def _records(self, topic: str, batch: Batch) -> list[Any]:
        if self.moved_at_s is None:
            return batch.get(topic, [])
        # Rooms have just moved, so their records may lie on any partition. Take only those of our rooms.
        lanes = [lane for lane in batch if lane.partition("@")[0] == topic]
        records = [r for lane in lanes for r in batch[lane] if self._is_ours(r.key, own_lane=lane == topic)]
        return sorted(records, key=attrgetter("timestamp"))

    def _is_ours(self, key: bytes | None, own_lane: bool) -> bool:
        room = (key or b"").partition(b"/")[0].decode(errors="replace")
        return partition_of(room, self.partitions) == self.partition if room else own_lane

    def step(self, messages: list[Message], step: Step) -> list[Message]:
        role = self.role
        out = role.step(map(self._refuse_misplaced, messages), step.now_s, step.caught_up, step.clock_min)
        self.offsets |= step.offsets
        self.now_s = step.now_s
        self.dead_letters += sum(isinstance(message, DeadLetter) for message in out)
        return [m.model_copy(update={"service": role.name}) if isinstance(m, DeadLetter) else m for m in out]

    def _refuse_misplaced(self, message: Message) -> Message:
        """Returns the message, or a dead letter if its room belongs on another partition."""
        room = getattr(message, "room", None)
        if (
            not room
            or not self.role.partitioned
            or (right := partition_of(room, self.partitions)) == self.partition
        ):
            return message
        reason = (
            f"on partition {self.partition}, not {right}: use the room as key, and the murmur2 partitioner"
        )
        return DeadLetter(topic=topic_of(message), room=room, reason=reason)

    def replace_blamed(self) -> None:
        """Replace the rooms that could not be read or saved. A checkpoint must follow."""
        if self.role.has_blamed:
            self.news += self.step([], Step(self.now_s, False, {}, minute_at(time.time())))

    def draft(self) -> Draft:
        """Copy the whole state to bytes, so that the role can go on while they are written."""
        began_s = time.thread_time()
        parts = deque(save(self.role))
        # Each part is freed as it is written.
        draining = (parts.popleft() for _ in range(len(parts)))
        return Draft(self.checkpoints, self.manifest(), draining, time.thread_time() - began_s)

    async def stage(self, producer: Any) -> Draft:
        """Write a whole draft, after replacing any room that cannot be saved."""
        try:
            return await self.checkpoints.stage(producer, self.manifest(), save(self.role))
        except INTERRUPTIONS:
            raise
        except Exception:
            if not await threads.aside(self.role.name, blame_unsavable, self.role):
                raise
            await threads.aside(self.role.name, self.replace_blamed)
        return await self.checkpoints.stage(producer, self.manifest(), save(self.role))

    def manifest(self) -> Manifest:
        """The draft fills in the generation and the number of chunks."""
        shared = {name: getattr(self, name) for name in IN_MANIFEST}
        return Manifest(version=VERSION, generation=0, chunks=0, recipe=Recipe.of(self.role.recipe), **shared)
