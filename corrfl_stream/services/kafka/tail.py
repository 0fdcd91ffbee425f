"""Reads whole topics from the start, for programs that keep no checkpoint."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from aiokafka import TopicPartition

from corrfl_stream.services.kafka import clients
from corrfl_stream.settings.network import Kafka


class Tail:
    def __init__(self, consumer: Any, places: list[Any]) -> None:
        self._consumer, self._places = consumer, places
        consumer.assign(places)

    async def some(self, wait_ms: int) -> list[tuple[str, list[Any]]]:
        """Each topic's new committed records."""
        fetched = await self._consumer.getmany(timeout_ms=wait_ms)
        return [(place.topic, records) for place, records in fetched.items()]

    async def rest(self) -> AsyncIterator[tuple[str, list[Any]]]:
        """Read on to the end of what is committed now."""
        for place, end in (await self._consumer.end_offsets(self._places)).items():
            while await self._consumer.position(place) < end:
                for batch in await self.some(50):
                    yield batch


@asynccontextmanager
async def tail(kafka: Kafka, partitions: int, names: Sequence[str]) -> AsyncIterator[Tail]:
    async with clients.consumer(kafka) as consumer:
        yield Tail(
            consumer, [TopicPartition(name, partition) for name in names for partition in range(partitions)]
        )
