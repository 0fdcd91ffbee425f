"""`corrfl retire` on Kafka: check the order against the control topic, send it, and wait for the trainer."""

import asyncio
import time
from contextlib import suppress
from typing import Any

from aiokafka import TopicPartition

from corrfl_schemas import topics
from corrfl_schemas.decode import decode
from corrfl_stream.federation.membership.register import Register
from corrfl_stream.services.kafka import clients
from corrfl_stream.services.kafka.sink import send, to_records
from corrfl_stream.services.kafka.tail import Tail, tail
from corrfl_stream.settings.network import Kafka

ANSWER_S = 10


async def order_retirement(kafka: Kafka, room: str, node: str | None, undo: bool) -> bool:
    """Send the order. Returns whether the trainer has carried it out."""
    partitions, register = await clients.prepare_topics(kafka), Register()

    def read(records: list[Any]) -> None:
        wanted = [record for record in records if not (record.key or b"").endswith(b"/position")]
        for message in decode(topics.CONTROL, wanted):
            register.note(message)

    async with tail(kafka, partitions, [topics.CONTROL]) as control:
        # Sort by the broker's time: after partitions were added, a room's records lie on two of them.
        read(sorted([r async for _, some in control.rest() for r in some], key=lambda r: r.timestamp))
        unlisted = room not in register.rosters and await _has_outlook(kafka, partitions, room)
        order = register.order(room, node, undo, round(time.time() / 60), unlisted)
        async with clients.producer(kafka) as producer:
            await send(producer, to_records([order], partitions))
        with suppress(TimeoutError):
            async with asyncio.timeout(ANSWER_S):
                while not register.is_done(order):
                    for _, records in await control.some(100):
                        read(records)
    return register.is_done(order)


async def _has_outlook(kafka: Kafka, partitions: int, room: str) -> bool:
    """Whether the room has an outlook report. A room that sends only labels has that, but no roster."""
    place = TopicPartition(topics.SCORES, clients.partition_of(room, partitions))
    async with clients.consumer(kafka) as consumer:
        keys = {record.key async for _, records in Tail(consumer, [place]).rest() for record in records}
    return f"{room}/outlook".encode() in keys
