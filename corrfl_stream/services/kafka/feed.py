"""One partition of a role's input topics, read together."""

import logging
import time
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any

from aiokafka import TopicPartition

log = logging.getLogger(__name__)

Batch = dict[str, list[Any]]
"""Records by topic."""

MOST_RECORDS = 20_000
"""Of one topic in a batch."""
FRESH_S = 0.5


class Feed:
    def __init__(
        self, consumer: Any, inputs: Sequence[str], partition: int, offsets: Mapping[str, int]
    ) -> None:
        self._consumer = consumer
        self._places = {topic: TopicPartition(topic, partition) for topic in inputs}
        self._buffers: Batch = {topic: [] for topic in inputs}
        self._stamps_ms = dict.fromkeys(inputs, 0)
        """Of the last record fetched."""
        self._more = False
        self.lag_records = 0
        self.caught_up = False
        consumer.assign(list(self._places.values()))
        for topic, offset in offsets.items():
            consumer.seek(self._places[topic], offset)

    async def _fetch(self, wanted: Sequence[str], wait_ms: int) -> None:
        places = [self._places[topic] for topic in wanted]
        for place, records in (await self._consumer.getmany(*places, timeout_ms=wait_ms)).items():
            self._buffers[place.topic] += records
            self._stamps_ms[place.topic] = records[-1].timestamp

    def _cut(self, topic: str, count: int) -> list[Any]:
        records, self._buffers[topic] = self._buffers[topic][:count], self._buffers[topic][count:]
        return records

    async def again(self, offsets: Mapping[str, int]) -> Batch:
        """The batch that once ended at these offsets."""
        batch = {}
        for topic, offset in offsets.items():
            while await self._consumer.position(self._places[topic]) < offset:
                await self._fetch([topic], 200)
            batch[topic] = self._cut(
                topic, bisect_left(self._buffers[topic], offset, key=attrgetter("offset"))
            )
            if not batch[topic]:
                log.error("%s no longer holds the records before offset %d: they are lost", topic, offset)
        return batch

    async def next(self, wait_ms: int) -> Batch:
        """What has come. A backlog is read in step, or one topic would pile up waiting for another."""
        if wanted := [topic for topic, records in self._buffers.items() if len(records) < MOST_RECORDS]:
            await self._fetch(wanted, 0 if self._more else wait_ms)
        horizon_ms, unread, behind = float("inf"), 0, False
        for topic, place in self._places.items():
            end = self._consumer.last_stable_offset(place)
            left = 1 if end is None else end - await self._consumer.position(place)
            if left > 0:
                horizon_ms, unread, behind = min(horizon_ms, self._stamps_ms[topic]), unread + left, True
            if len(self._buffers[topic]) > MOST_RECORDS:
                horizon_ms = min(horizon_ms, self._buffers[topic][MOST_RECORDS - 1].timestamp)
        batch = {
            topic: self._cut(topic, count)
            for topic, records in self._buffers.items()
            if (count := bisect_right(records, horizon_ms, key=attrgetter("timestamp")))
        }
        self._more = bool(batch) and any(self._buffers.values())
        self.lag_records = unread + sum(map(len, self._buffers.values()))
        self.caught_up = not behind and not self.lag_records and max(self._silences_s()) < FRESH_S
        return batch

    def _silences_s(self) -> list[float]:
        now_s = time.time()
        return [
            now_s - (self._consumer.last_poll_timestamp(place) or 0) / 1000 for place in self._places.values()
        ]

    @property
    def silence_s(self) -> float:
        """Since the broker last answered."""
        return min(self._silences_s())
