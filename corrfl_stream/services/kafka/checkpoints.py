"""A role's state in Kafka: a rare checkpoint, and a journal of the batches since.

The state can be far larger than a transaction should be. So it is first written in chunks, as a *draft*, to
whichever of two slots is not in use. One small manifest then makes the draft current. A journal entry holds
only the offsets at which each batch ended and the clocks, because the records are still on the input topics.
Keys repeat from one checkpoint to the next, so that compaction bounds the topic.
"""

import struct
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice, takewhile
from typing import Any

import cramjam
from aiokafka import TopicPartition

from corrfl_schemas import topics
from corrfl_stream.roles.checkpoint import JournalEntry, Manifest, Shape, Step
from corrfl_stream.services.faults import LastingError
from corrfl_stream.services.kafka import clients, threads
from corrfl_stream.services.kafka.feed import open_transaction
from corrfl_stream.services.kafka.sink import Outgoing, send
from corrfl_stream.settings.network import Kafka
from corrfl_stream.storage.model import VERSION

CHUNK_BYTES = 500_000
CHUNKS_A_TRANSACTION = 16
STUCK_S = 60
_COMPRESSED_FROM_VERSION = 3
_LENGTH = struct.Struct("<I")
_SHAPE_KEY = b"/shape"
"""Partition 0 holds under this key the shape for which `corrfl relearn` lets services start afresh."""


@dataclass
class Saved:
    manifest: Manifest
    parts: Iterator[bytes]
    steps: list[Step]


@dataclass
class Checkpoints:
    """The checkpoints and the journal of one service on one partition."""

    kafka: Kafka
    service: str
    partition: int
    generation: int = 0
    """The number of the current checkpoint."""
    entries: int = 0
    """How many journal entries follow it."""

    @property
    def place(self) -> Any:
        return TopicPartition(topics.CHECKPOINTS, self.partition)

    @property
    def bookmark(self) -> str:
        """The consumer group whose offset says where the current checkpoint starts."""
        return f"corrfl-{self.service}.checkpoints"

    @property
    def fence(self) -> str:
        """The writer's transactional id. Whoever takes it fences the writer before."""
        return f"corrfl-{self.service}.{self.partition}"

    def key(self, *names: object) -> bytes:
        return "/".join(map(str, (self.service, self.partition, *names))).encode()

    def journal(self, steps: list[Step]) -> Outgoing:
        """The next entry, to commit together with the outputs of its steps."""
        self.entries += 1
        return {self.place: [self.entry(self.generation, self.entries, steps)]}

    def entry(self, generation: int, number: int, steps: list[Step]) -> tuple[bytes, bytes]:
        entry = JournalEntry(version=VERSION, generation=generation, steps=list(steps))
        return self.key("journal", number), entry.model_dump_json().encode()

    async def stage(self, producer: Any, manifest: Manifest, parts: Iterable[bytes]) -> "Draft":
        """Write a whole draft."""
        draft = Draft(self, manifest, parts)
        while not draft.is_written:
            await draft.write_some(producer)
        return draft

    async def read(self) -> Saved | None:
        """Read the current checkpoint and its journal. To resume from them, fence the last writer first."""
        latest = await _latest(self.kafka, self.place, self.key(""), self.bookmark)
        if (value := latest.get(self.key("manifest"))) is None:
            return None
        what = f"The checkpoint of {self.service}"
        manifest = Manifest.read(value, what)
        self.generation = manifest.generation
        values = takewhile(bool, (latest.get(self.key("journal", i), b"") for i in count(1)))
        journal = (JournalEntry.read(value, what) for value in values)
        entries = list(takewhile(lambda entry: entry.generation == self.generation, journal))
        self.entries = len(entries)
        chunks = (latest.pop(self.key("state", manifest.generation % 2, i)) for i in range(manifest.chunks))
        steps = [Step(*step) for entry in entries for step in entry.steps]
        return Saved(manifest, parts_of(chunks, manifest.version), steps)


class Draft:
    """The next checkpoint, while it is written. It counts for nothing until `make_current`."""

    def __init__(
        self, checkpoints: Checkpoints, manifest: Manifest, parts: Iterable[bytes], cost_s: float = 0
    ) -> None:
        self.checkpoints, self.generation = checkpoints, checkpoints.generation + 1
        self.cost_s = cost_s
        """The CPU time of turning the state into chunks."""
        self.later_steps: list[Step] = []
        """The steps that the role has taken since the parts were made."""
        self.is_written = False
        self.first_offset = self.chunks = 0
        self._manifest, self._unwritten = manifest, chunks_of(parts)

    async def write_some(self, producer: Any) -> None:
        """Write the next chunks, in one transaction."""
        # In a thread, so that the other runners' transactions and heartbeats do not time out meanwhile.
        if records := await threads.aside(self.checkpoints.service, self._next_records):
            await producer.begin_transaction()
            landed = await send(producer, {self.checkpoints.place: records})
            await producer.commit_transaction()
            if not self.chunks:
                self.first_offset = landed[0].offset
        self.chunks += len(records)
        self.is_written = len(records) < CHUNKS_A_TRANSACTION

    def _next_records(self) -> list[tuple[bytes, bytes]]:
        began_s = time.thread_time()
        chunks = enumerate(islice(self._unwritten, CHUNKS_A_TRANSACTION), self.chunks)
        records = [(self.checkpoints.key("state", self.generation % 2, i), chunk) for i, chunk in chunks]
        self.cost_s += time.thread_time() - began_s
        return records

    def closing_records(self) -> list[tuple[bytes, bytes]]:
        """The manifest, and the later steps as the first entry of the new journal."""
        manifest = self._manifest.model_copy(update={"generation": self.generation, "chunks": self.chunks})
        journal = [self.checkpoints.entry(self.generation, 1, self.later_steps)] if self.later_steps else []
        return [(self.checkpoints.key("manifest"), manifest.model_dump_json().encode()), *journal]


async def make_current(producer: Any, drafts: Sequence[Draft], outputs: Outgoing) -> None:
    """Commit one service's written drafts and the outputs, all or none."""
    await producer.begin_transaction()
    await send(producer, outputs | {draft.checkpoints.place: draft.closing_records() for draft in drafts})
    starts = {draft.checkpoints.place: draft.first_offset for draft in drafts}
    await producer.send_offsets_to_transaction(starts, drafts[0].checkpoints.bookmark)
    await producer.commit_transaction()
    for draft in drafts:
        draft.checkpoints.generation = draft.generation
        draft.checkpoints.entries = 1 if draft.later_steps else 0


async def allow_shape(kafka: Kafka, shape: Shape) -> None:
    await clients.prepare_topics(kafka)
    async with clients.producer(kafka) as producer:
        await send(producer, {(topics.CHECKPOINTS, 0): [(_SHAPE_KEY, shape.model_dump_json().encode())]})


async def allowed_shape(kafka: Kafka) -> Shape | None:
    value = (await _latest(kafka, TopicPartition(topics.CHECKPOINTS, 0), _SHAPE_KEY)).get(_SHAPE_KEY)
    return Shape.read(value, "The order of `corrfl relearn`") if value else None


async def _latest(kafka: Kafka, place: Any, prefix: bytes, bookmark: str | None = None) -> dict[bytes, bytes]:
    """The newest value of each key with this prefix, from the bookmark on."""
    latest: dict[bytes, bytes] = {}
    async with clients.consumer(kafka, group_id=bookmark) as consumer:
        consumer.assign([place])
        # The start is fixed before the end, because a running service may move its bookmark in between.
        await consumer.position(place)
        # Read to the high watermark, because another service's open transaction may hide our last commit. A
        # new leader may report too low a watermark in a fetch response, but not when it is asked for it.
        async with clients.consumer(kafka, isolation_level="read_uncommitted") as other:
            other.assign([place])
            end = (await other.end_offsets([place]))[place]
        heard_s = time.monotonic()
        while (position := await consumer.position(place)) < end:
            for records in (await consumer.getmany(timeout_ms=20)).values():
                latest |= {r.key: r.value for r in records if r.key and r.key.startswith(prefix)}
                heard_s = time.monotonic()
            if time.monotonic() - heard_s > STUCK_S:
                if fault := open_transaction(consumer, place, position):
                    raise LastingError(fault)
                raise TimeoutError(f"{topics.CHECKPOINTS} gives no answer")
    return latest


async def services_with_state(kafka: Kafka) -> list[str]:
    """The services that have run on these topics, as far as this user may see their consumer groups."""
    async with clients.admin(kafka) as admin:
        groups = [group for group, *_ in await admin.list_consumer_groups()]
    ours = (group.removeprefix("corrfl-") for group in groups if group.startswith("corrfl-"))
    return sorted({group.removesuffix(".checkpoints") for group in ours})


def chunks_of(parts: Iterable[bytes]) -> Iterator[bytes]:
    """Compress each part, put its length before it, and cut the whole into chunks."""
    buffer = bytearray()
    for part in parts:
        packed = bytes(cramjam.zstd.compress(part, level=1))
        buffer += _LENGTH.pack(len(packed)) + packed
        while len(buffer) > CHUNK_BYTES:
            yield bytes(buffer[:CHUNK_BYTES])
            del buffer[:CHUNK_BYTES]
    yield bytes(buffer)


def parts_of(chunks: Iterable[bytes], version: int) -> Iterator[bytes]:
    buffer = bytearray()
    for chunk in chunks:
        buffer += chunk
        while len(buffer) >= _LENGTH.size and len(buffer) >= (
            end := _LENGTH.size + _LENGTH.unpack_from(buffer)[0]
        ):
            part = bytes(buffer[_LENGTH.size : end])
            yield bytes(cramjam.zstd.decompress(part)) if version >= _COMPRESSED_FROM_VERSION else part
            del buffer[:end]
