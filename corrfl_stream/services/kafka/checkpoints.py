"""A role's state in Kafka: a rare checkpoint, and a journal of the batches since.

The state can be far larger than a transaction should be. So it is written in chunks to the slot that is not
in use, and then one small manifest makes it current. A journal entry says only where each batch ended and
what the clock said; the records themselves are still on the input topics. Keys repeat from one checkpoint to
the next, so that compaction bounds the topic.
"""

import json
import struct
import time
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from itertools import count, islice, takewhile
from typing import Any

from aiokafka import TopicPartition
from pydantic import BaseModel

from corrfl_schemas import topics
from corrfl_schemas.errors import InputError
from corrfl_stream.learning.recipe import Recipe
from corrfl_stream.services.kafka import clients
from corrfl_stream.services.kafka.sink import Outgoing, send
from corrfl_stream.settings.network import Kafka

VERSION = 1
CHUNK_BYTES = 500_000
CHUNKS_A_TRANSACTION = 16
STUCK_S = 60
_LENGTH = struct.Struct("<I")

Step = tuple[float, bool, dict[str, int]]
"""The clock, whether the role was told that it had caught up, and the next offset of each topic read."""


class Manifest(BaseModel):
    version: int = VERSION
    generation: int = 0
    chunks: int = 0
    recipe: Recipe
    partitions: int
    offsets: dict[str, int]
    now_s: float = 0
    dead_letters: int = 0


class _Entry(BaseModel):
    generation: int
    steps: list[Step]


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
    _place: Any = field(init=False)

    def __post_init__(self) -> None:
        self._place = TopicPartition(topics.CHECKPOINTS, self.partition)

    @property
    def _bookmark(self) -> str:
        """The consumer group whose offset says where the current checkpoint starts."""
        return f"corrfl-{self.service}.checkpoints"

    def _key(self, *names: object) -> bytes:
        return "/".join(map(str, (self.service, self.partition, *names))).encode()

    def _to_records(self, records: list[tuple[bytes, bytes]]) -> Outgoing:
        return {(topics.CHECKPOINTS, self.partition): records}

    def journal(self, steps: list[Step]) -> Outgoing:
        """The next entry, to commit together with the outputs of its steps."""
        self.entries += 1
        entry = _Entry(generation=self.generation, steps=steps)
        return self._to_records([(self._key("journal", self.entries), entry.model_dump_json().encode())])

    async def write(self, producer: Any, manifest: Manifest, parts: Iterable[bytes]) -> None:
        generation, first_offset, written = self.generation + 1, None, 0
        records = ((self._key("state", generation % 2, i), chunk) for i, chunk in enumerate(_chunks(parts)))
        while some := list(islice(records, CHUNKS_A_TRANSACTION)):
            await producer.begin_transaction()
            landed = await send(producer, self._to_records(some))
            await producer.commit_transaction()
            first_offset, written = (
                landed[0].offset if first_offset is None else first_offset,
                written + len(some),
            )
        value = manifest.model_copy(update={"generation": generation, "chunks": written}).model_dump_json()
        await producer.begin_transaction()
        await send(producer, self._to_records([(self._key("manifest"), value.encode())]))
        await producer.send_offsets_to_transaction({self._place: first_offset}, self._bookmark)
        await producer.commit_transaction()
        self.generation, self.entries = generation, 0

    async def read(self, recipe: Recipe, partitions: int) -> Saved | None:
        """Call after fencing the previous writer."""
        latest = await self._latest()
        if (value := latest.get(self._key("manifest"))) is None:
            return None
        if (version := json.loads(value).get("version")) != VERSION:
            raise InputError(
                f"The checkpoint of {self.service} has format {version}, and this release reads {VERSION}. "
                "Upgrade corrfl-stream."
            )
        manifest = Manifest.model_validate_json(value)
        check_fit(f"the checkpoint of {self.service}", manifest.recipe, recipe)
        if manifest.partitions != partitions:
            raise InputError(
                f"The checkpoint of {self.service} is for {manifest.partitions} partitions, and there are "
                f"{partitions}, which moves rooms away from their state. Start on new topics."
            )
        self.generation = manifest.generation
        values = takewhile(bool, (latest.get(self._key("journal", i), b"") for i in count(1)))
        entries = list(
            takewhile(lambda e: e.generation == self.generation, map(_Entry.model_validate_json, values))
        )
        self.entries = len(entries)
        chunks = (latest.pop(self._key("state", self.generation % 2, i)) for i in range(manifest.chunks))
        return Saved(manifest, _parts(chunks), [step for entry in entries for step in entry.steps])

    async def _latest(self) -> dict[bytes, bytes]:
        latest: dict[bytes, bytes] = {}
        prefix, end, heard_s = self._key(""), None, time.monotonic()
        async with clients.consumer(self.kafka, group_id=self._bookmark) as consumer:
            consumer.assign([self._place])
            # To the high watermark: another service's open transaction may hide our last commit.
            while end is None or await consumer.position(self._place) < end:
                for records in (await consumer.getmany(timeout_ms=20)).values():
                    latest |= {r.key: r.value for r in records if r.key and r.key.startswith(prefix)}
                    heard_s = time.monotonic()
                if time.monotonic() - heard_s > STUCK_S:
                    raise TimeoutError(f"a transaction hangs on {topics.CHECKPOINTS}; see docs/guarantees.md")
                end = consumer.highwater(self._place) if end is None else end
        return latest


async def services_with_state(kafka: Kafka) -> list[str]:
    """The names of those that have run on these topics, as far as this user may see their groups."""
    async with clients.admin(kafka) as admin:
        groups = [group for group, *_ in await admin.list_consumer_groups()]
    ours = (group.removeprefix("corrfl-") for group in groups if group.startswith("corrfl-"))
    return sorted({group.removesuffix(".checkpoints") for group in ours})


def check_fit(what: str, saved: Recipe, wanted: Recipe) -> None:
    for name, value in asdict(saved).items():
        if (given := getattr(wanted, name)) != value:
            flag = "--" + name.removesuffix("_min")
            raise InputError(
                f"{flag} {given} does not fit {what}, which has {value}. Use that, or start afresh."
            )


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
