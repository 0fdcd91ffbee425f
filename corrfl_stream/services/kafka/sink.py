"""Writes messages to Kafka in batches, and waits until the broker has acknowledged them."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from corrfl_schemas.control import Clock
from corrfl_schemas.encode import encode
from corrfl_schemas.liveness import DeadLetter
from corrfl_schemas.messages import Message, topic_of
from corrfl_schemas.sharing import RoomWeights
from corrfl_schemas.upstream import RoomList, SiteReport
from corrfl_stream.services.kafka.clients import partition_of

Outgoing = dict[tuple[str, int], list[tuple[bytes, bytes]]]
"""Keys and values, by topic and partition."""

SEND_TIMEOUT_S = 30


def to_records(messages: Iterable[Message], partitions: int, home: int = 0) -> Outgoing:
    """Encode the messages, and choose their partitions.

    A room's messages go to its partition, except that its shared weights go to the first. The replay clock
    and a site's messages go to every partition. The rest go to `home`.
    """
    outgoing: Outgoing = defaultdict(list)
    for message in messages:
        places: Iterable[int] = [home]
        if isinstance(message, Clock | RoomList | SiteReport):
            places = range(partitions)
        elif isinstance(message, RoomWeights):
            places = [0]
        elif (room := getattr(message, "room", None)) and not isinstance(message, DeadLetter):
            places = [partition_of(room, partitions)]
        key, values = encode(message)
        for partition in places:
            outgoing[topic_of(message), partition] += [(key, value) for value in values]
    return outgoing


async def send(producer: Any, outgoing: Outgoing) -> list[Any]:
    """Returns where each batch landed. Unlike `flush`, it raises if one did not."""
    async with asyncio.timeout(SEND_TIMEOUT_S):
        sent = await asyncio.gather(*(_send(producer, *place, some) for place, some in outgoing.items()))
    return [landed for batches in sent for landed in batches]


async def _send(producer: Any, topic: str, partition: int, records: list[tuple[bytes, bytes]]) -> list[Any]:
    landed, batch = [], producer.create_batch()
    for key, value in records:
        if batch.append(key=key, value=value, timestamp=None) is None:
            landed.append(await (await producer.send_batch(batch, topic, partition=partition)))
            batch = producer.create_batch()
            batch.append(key=key, value=value, timestamp=None)
    if records:
        landed.append(await (await producer.send_batch(batch, topic, partition=partition)))
    return landed
