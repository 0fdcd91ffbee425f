"""A role's state in Kafka: a rare checkpoint, and a journal of the batches since.

The state can be far larger than a transaction should be. So it is written in chunks to the slot that is not
in use, and then one small manifest makes it current. A journal entry says only where each batch ended and
what the clock said; the records themselves are still on the input topics. Keys repeat from one checkpoint to
the next, so that compaction bounds the topic.
"""

import struct
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice, takewhile
from typing import Any

from aiokafka import TopicPartition

from corrfl_schemas import topics
from corrfl_stream.roles.checkpoint import JournalEntry, Manifest, Shape, Step
from corrfl_stream.services.faults import LastingError
from corrfl_stream.services.kafka import clients
from corrfl_stream.services.kafka.feed import open_transaction
from corrfl_stream.services.kafka.sink import Outgoing, send
from corrfl_stream.services.kafka.threads import threads_of
from corrfl_stream.settings.network import Kafka
from corrfl_stream.storage.model import VERSION

CHUNK_BYTES = 500_000
CHUNKS_A_TRANSACTION = 16
STUCK_S = 60
_LENGTH = struct.Struct("<I")
_SHAPE_KEY = b"/shape"
"""On partition 0: the shape for which `corrfl relearn` has allowed services to drop what they learned."""


@dataclass
class Saved:
    manifest: Manifest
    parts: Iterator[bytes]
    steps: list[Step]


@dataclass
class Checkpoints:
    kafka: Kafka
    service: str
    partition: int
    generation: int = 0
    entries: int = 0

    @property
    def place(self) -> Any:
        return TopicPartition(topics.CHECKPOINTS, self.partition)

    @property
    def bookmark(self) -> str:
        """The consumer group whose offset says where the current checkpoint starts."""
        return f"corrfl-{self.service}.checkpoints"

    @property
    def fence(self) -> str:
        """The transactional id of whoever writes them."""
        return f"corrfl-{self.service}.{self.partition}"

    def key(self, *names: object) -> bytes:
        return "/".join(map(str, (self.service, self.partition, *names))).encode()

    def journal(self, steps: list[Step]) -> Outgoing:
        """The next entry, to commit together with the outputs of its steps."""
        self.entries += 1
        entry = JournalEntry(version=VERSION, generation=self.generation, steps=list(steps))
        return {self.place: [(self.key("journal", self.entries), entry.model_dump_json().encode())]}

    async def stage(self, producer: Any, manifest: Manifest, parts: Iterable[bytes]) -> "Staged":
        """Write the state to the slot that is not in use."""
        generation, offsets, written = self.generation + 1, [], 0
        records = ((self.key("state", generation % 2, i), chunk) for i, chunk in enumerate(_chunks(parts)))
        costs_s = []

        def next_chunks() -> list[tuple[bytes, bytes]]:
            began_s = time.thread_time()
            chunks = list(islice(records, CHUNKS_A_TRANSACTION))
            costs_s.append(time.thread_time() - began_s)
            return chunks

        # In a thread, lest the other runners' transactions and heartbeats time out meanwhile.
        while some := await threads_of(self.service).aside(self.service, next_chunks):
            await producer.begin_transaction()
            offsets.append((await send(producer, {self.place: some}))[0].offset)
            await producer.commit_transaction()
            written += len(some)
        manifest = manifest.model_copy(update={"generation": generation, "chunks": written})
        return Staged(self, manifest, offsets[0], sum(costs_s))

    async def read(self) -> Saved | None:
        """To go on from it, call after fencing the previous writer."""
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
        return Saved(manifest, _parts(chunks), [Step(*step) for entry in entries for step in entry.steps])


@dataclass(frozen=True)
class Staged:
    checkpoints: Checkpoints
    manifest: Manifest
    first_offset: int
    cost_s: float
    """The CPU time of turning the state into bytes."""


async def make_current(producer: Any, staged: Sequence[Staged], outputs: Outgoing) -> None:
    """One service's staged checkpoints, all or none, together with the outputs."""
    manifests: Outgoing = {
        s.checkpoints.place: [(s.checkpoints.key("manifest"), s.manifest.model_dump_json().encode())]
        for s in staged
    }
    await producer.begin_transaction()
    await send(producer, outputs | manifests)
    starts = {each.checkpoints.place: each.first_offset for each in staged}
    await producer.send_offsets_to_transaction(starts, staged[0].checkpoints.bookmark)
    await producer.commit_transaction()
    for each in staged:
        each.checkpoints.generation, each.checkpoints.entries = each.manifest.generation, 0


async def allow_shape(kafka: Kafka, shape: Shape) -> None:
    async with clients.producer(kafka) as producer:
        await send(producer, {(topics.CHECKPOINTS, 0): [(_SHAPE_KEY, shape.model_dump_json().encode())]})


async def allowed_shape(kafka: Kafka) -> Shape | None:
    value = (await _latest(kafka, TopicPartition(topics.CHECKPOINTS, 0), _SHAPE_KEY)).get(_SHAPE_KEY)
    return Shape.read(value, "The order of `corrfl relearn`") if value else None


async def _latest(kafka: Kafka, place: Any, prefix: bytes, bookmark: str | None = None) -> dict[bytes, bytes]:
    latest: dict[bytes, bytes] = {}
    async with clients.consumer(kafka, group_id=bookmark) as consumer:
        consumer.assign([place])
        # The start is fixed before the end, because a running service may move its bookmark in between.
        await consumer.position(place)
        # To the high watermark: another service's open transaction may hide our last commit. A leader that
        # has just been elected may give too low a one with the records, but not when it is asked like this.
        async with clients.consumer(kafka, isolation_level="read_uncommitted") as other:
            other.assign([place])
            end = (await other.end_offsets([place]))[place]
        heard_s = time.monotonic()
        while (position := await consumer.position(place)) < end:
            for records in (await consumer.getmany(timeout_ms=20)).values():
                latest |= {r.key: r.value for r in records if r.key and r.key.startswith(prefix)}
                heard_s = time.monotonic()
            if time.monotonic() - heard_s > STUCK_S:
                if consumer.last_stable_offset(place) == position < consumer.highwater(place):
                    raise LastingError(open_transaction(place, position))
                raise TimeoutError(f"{topics.CHECKPOINTS} gives no answer")
    return latest


async def services_with_state(kafka: Kafka) -> list[str]:
    """The names of those that have run on these topics, as far as this user may see their groups."""
    async with clients.admin(kafka) as admin:
        groups = [group for group, *_ in await admin.list_consumer_groups()]
    ours = (group.removeprefix("corrfl-") for group in groups if group.startswith("corrfl-"))
    return sorted({group.removesuffix(".checkpoints") for group in ours})


def _chunks(parts: Iterable[bytes]) -> Iterator[bytes]:
    buffer = bytearray()
    for part in parts:
        buffer += _LENGTH.pack(len(part)) + part
        while len(buffer) > CHUNK_BYTES:
            yield bytes(buffer[:CHUNK_BYTES])
            del buffer[:CHUNK_BYTES]
    yield bytes(buffer)


def _parts(chunks: Iterable[bytes]) -> Iterator[bytes]:
    buffer = bytearray()
    for chunk in chunks:
        buffer += chunk
        while len(buffer) >= _LENGTH.size and len(buffer) >= (
            end := _LENGTH.size + _LENGTH.unpack_from(buffer)[0]
        ):
            yield bytes(buffer[_LENGTH.size : end])
            del buffer[:end]
