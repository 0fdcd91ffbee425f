"""Each topic's partitions, and its id, which tells it from an earlier topic of the same name.

aiokafka stops at version 5 of the Metadata request, and ids came with version 10, in Kafka 2.8.
"""

import random
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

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

_TEXT, _NODES = CompactString("utf-8"), CompactArray(Int32)
_ID = ("id", Schema(("high", Int64), ("low", Int64)))
_TAGS = ("tags", TaggedFields)


@dataclass(frozen=True)
class TopicFacts:
    partitions: int
    id: str | None
    """None on a broker that has no ids."""


class _Answer(Response):  # type: ignore[misc]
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


class _Question(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, FLEXIBLE_VERSION, RESPONSE_TYPE = 3, 10, True, _Answer
    SCHEMA = Schema(
        ("topics", CompactArray(_ID, ("topic", _TEXT), _TAGS)),
        *(("create", Boolean), ("cluster_rights", Boolean), ("topic_rights", Boolean), _TAGS),
    )


class _Describe(Request[MetadataRequest_v4 | _Question]):  # type: ignore[misc]
    API_KEY = 3

    def __init__(self, names: list[str]) -> None:
        self._names = names

    def build(self, version: Any) -> Any:
        if version is _Question:
            return version([((0, 0), name, {}) for name in self._names], False, False, False, {})
        return version(self._names, False)


async def describe(client: Any, names: Iterable[str]) -> dict[str, TopicFacts]:
    """Those that exist. `client` is an aiokafka producer, consumer or admin."""
    inner = getattr(client, "client", None) or client._client
    answer = await inner.send(await _live_node(inner), _Describe(list(names)))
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
