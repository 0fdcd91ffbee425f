"""Every use of aiokafka's private parts. Each needs checking when aiokafka is upgraded.

| Use | Why the public interface will not do |
|---|---|
| Unpacking fetched batches | It raises on an emptied control batch, and copies every record in Python. |
| Asking for topic ids | It has no ids, and its request for metadata may create the topic. |
| Opening one connection | It reports a refused login as an absent broker, and waits for a silent broker. |
| Reading a list of servers | It does not say which hosts it will connect to. |
| Closing a client | A client whose broker is gone never finishes stopping. |

Importing this module replaces the unpacking of every consumer in the process, including Faust's.
"""

import asyncio
import random
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple

from aiokafka.conn import AIOKafkaConnection, collect_hosts
from aiokafka.consumer import fetcher
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.errors import NodeNotReadyError
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.metadata import MetadataRequest_v4
from aiokafka.protocol.types import (
    Boolean,
    CompactArray,
    CompactString,
    Int16,
    Int32,
    Int64,
    Schema,
    TaggedFields,
)
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord

from corrfl_stream.services.faults import LastingError

STOP_S = 3

# Unpacking fetched batches

WHOLE_BATCHES = object()
"""A consumer with this as its `key_deserializer` gives a list of records in place of each record.

aiokafka parses a batch in C, and then copies each record to a `ConsumerRecord` in Python. To skip the copy we
present each batch to it as one record. It still checks the CRC, skips aborted batches and keeps the position.
"""


class _Records(PartitionRecords):  # type: ignore[misc]
    def _contains_abort_marker(self, batch: Any) -> bool:
        """Kafka's cleaner may have emptied a control batch. Java's client skips such a batch too."""
        marker = next(batch, None)
        return marker is not None and bool(ControlRecord.parse(marker.key) == ABORT_MARKER)

    def _unpack_records(self) -> Iterator[Any]:
        try:
            yield from super()._unpack_records()
        except Exception as error:
            raise LastingError(
                f"The batch at offset {self.next_fetch_offset} of {self._tp.topic}, partition "
                f"{self._tp.partition}, cannot be read: {error!r}. See docs/runbook.md#servicefault."
            ) from error


class _AsOneRecord(NamedTuple):
    offset: int
    """The offset of the last record."""
    records: list[Any]


class _Batch:
    def __init__(self, batch: Any) -> None:
        self._batch = batch

    def __getattr__(self, name: str) -> Any:
        return getattr(self._batch, name)

    def __next__(self) -> Any:
        """aiokafka reads a transaction's marker this way."""
        return next(self._batch)

    def __iter__(self) -> Iterator[_AsOneRecord]:
        if records := list(self._batch):
            yield _AsOneRecord(records[-1].offset, records)


class _Batches:
    def __init__(self, fetched: Any) -> None:
        self._fetched, self.has_next = fetched, fetched.has_next

    def next_batch(self) -> _Batch:
        return _Batch(self._fetched.next_batch())


class _WholeBatches(_Records):
    def _consumer_record(self, _place: Any, batch: _AsOneRecord) -> list[Any]:
        # After a seek, the broker sends all of the batch that holds the position.
        return batch.records[bisect_left(batch.records, self.next_fetch_offset, key=attrgetter("offset")) :]


def _unpacker(place: Any, fetched: Any, aborted: Any, offset: int, for_keys: Any, *rest: Any) -> Any:
    if for_keys is WHOLE_BATCHES:
        return _WholeBatches(place, _Batches(fetched), aborted, offset, None, *rest)
    return _Records(place, fetched, aborted, offset, for_keys, *rest)


fetcher.PartitionRecords = _unpacker


# Asking for topic ids. They came with version 10 of the Metadata request, and aiokafka stops at version 5.

_TEXT, _NODES = CompactString("utf-8"), CompactArray(Int32)
_ID = ("id", Schema(("high", Int64), ("low", Int64)))
_TAGS = ("tags", TaggedFields)


@dataclass(frozen=True)
class TopicFacts:
    partitions: int
    id: str | None
    """It tells the topic from an earlier one of the same name. Brokers before Kafka 2.8 give None."""


class _MetadataResponseV10(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 3, 10
    _BROKERS = CompactArray(("node", Int32), ("host", _TEXT), ("port", Int32), ("rack", _TEXT), _TAGS)
    _PARTITIONS = CompactArray(
        *(("error", Int16), ("index", Int32), ("leader", Int32), ("epoch", Int32)),
        *(("replicas", _NODES), ("in_sync", _NODES), ("offline", _NODES), _TAGS),
    )
    _TOPICS = CompactArray(
        *(("error", Int16), ("topic", _TEXT), _ID, ("internal", Boolean)),
        *(("partitions", _PARTITIONS), ("rights", Int32), _TAGS),
    )
    SCHEMA = Schema(
        *(("throttle_ms", Int32), ("brokers", _BROKERS), ("cluster", _TEXT), ("controller", Int32)),
        *(("topics", _TOPICS), ("rights", Int32), _TAGS),
    )


class _MetadataRequestV10(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, FLEXIBLE_VERSION, RESPONSE_TYPE = 3, 10, True, _MetadataResponseV10
    SCHEMA = Schema(
        ("topics", CompactArray(_ID, ("topic", _TEXT), _TAGS)),
        *(("create", Boolean), ("cluster_rights", Boolean), ("topic_rights", Boolean), _TAGS),
    )


class _MetadataRequest(Request[MetadataRequest_v4 | _MetadataRequestV10]):  # type: ignore[misc]
    API_KEY = 3

    def __init__(self, names: list[str]) -> None:
        self._names = names

    def build(self, version: Any) -> Any:
        if version is _MetadataRequestV10:
            return version([((0, 0), name, {}) for name in self._names], False, False, False, {})
        return version(self._names, False)


async def describe(client: Any, names: Iterable[str]) -> dict[str, TopicFacts]:
    """Describe those of the topics that exist. `client` is an aiokafka producer, consumer or admin."""
    inner = _network_client(client)
    answer = await inner.send(await _live_node(inner), _MetadataRequest(list(names)))
    return {
        topic["topic"]: TopicFacts(len(topic["partitions"]), _id_of(**topic.get("id", {})))
        for topic in answer.to_object()["topics"]
        if topic["partitions"]
    }


async def _live_node(client: Any) -> int:
    """A broker that has died stays on the list until the others have noticed."""
    nodes: list[int] = [broker.nodeId for broker in client.cluster.brokers()]
    for node in random.sample(nodes, len(nodes)):
        if await client.ready(node):
            return node
    raise NodeNotReadyError("no broker answers")


def _id_of(high: int = 0, low: int = 0) -> str | None:
    return f"{high % 2**64:016x}{low % 2**64:016x}" if high or low else None


# Opening one connection, and closing a client


def hosts_of(servers: str) -> list[str]:
    """The hosts to which aiokafka would connect, given HOST:PORT,HOST:PORT and so on."""
    return [host for host, *_ in collect_hosts(servers)]


async def try_connecting(server: str, timeout_ms: int, login: dict[str, Any]) -> str:
    """Connect to HOST:PORT, log in, and disconnect. Returns `server`, or raises the real reason."""
    ((host, port, _),) = collect_hosts(server)
    connection = AIOKafkaConnection(host, port, request_timeout_ms=timeout_ms, **login)
    try:
        await connection.connect()
    finally:
        connection.close()
    return server


async def close(client: Any) -> None:
    """Stop a producer, consumer or admin within a few seconds, even if its broker is gone."""
    for end in (getattr(client, "stop", None) or client.close, _network_client(client).close):
        # Each runs as a task, because it may also end by raising a cancellation that is not ours.
        ending = asyncio.ensure_future(end())
        await asyncio.wait([ending], timeout=STOP_S)
        ending.cancel()
        _cancel_sending(client)


def _network_client(client: Any) -> Any:
    return getattr(client, "client", None) or client._client


def _cancel_sending(client: Any) -> None:
    """A producer that could not flush would go on connecting and sending, though it has been stopped."""
    if (sender := getattr(client, "_sender", None)) and sender.sender_task and not sender.sender_task.done():
        for task in asyncio.all_tasks():
            frame = getattr(task.get_coro(), "cr_frame", None)
            owner = frame and frame.f_locals.get("self")
            if owner is sender or owner is client._message_accumulator:
                task.cancel()
