"""A role's input topics, read together."""

import time
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any

from aiokafka import TopicPartition

from corrfl_stream.services.kafka.clients import FETCH_MS

Batch = dict[str, list[Any]]
"""Records by lane, which `roles/checkpoint.py` explains."""

MOST_RECORDS = 20_000
"""Of one lane in a batch."""
FRESH_S = 0.5
STUCK_S = 120.0
"""Far longer than an election takes, or than any transaction of ours may."""


def lane_of(place: Any, own: int) -> str:
    return f"{place.topic}" if place.partition == own else f"{place.topic}@{place.partition}"


def place_of(lane: str, own: int) -> Any:
    topic, _, partition = lane.partition("@")
    return TopicPartition(topic, int(partition or own))


def open_transaction(place: Any, offset: int) -> str:
    return (
        f"A transaction that is still open at offset {offset} holds back {place.topic}, partition "
        f"{place.partition}. See docs/runbook.md#servicefault."
    )


class Feed:
    def __init__(self, consumer: Any, partition: int, offsets: Mapping[str, int]) -> None:
        """`consumer` is a `batch_consumer`."""
        self._consumer = consumer
        self._places = {lane: place_of(lane, partition) for lane in offsets}
        self._lanes = {place: lane for lane, place in self._places.items()}
        self._buffers: Batch = {lane: [] for lane in offsets}
        self._stamps_ms = dict.fromkeys(offsets, 0)
        """Of the last record fetched."""
        self._moved: dict[str, tuple[int, float]] = dict.fromkeys(offsets, (-1, time.time()))
        """Each lane's position, and when it last moved or was left alone as too much of it waits."""
        self._held_since_s: dict[str, float] = {}
        self.fault: str | None = None
        """What has held up a lane for too long."""
        self._more = False
        self.lag_records = 0
        self.caught_up = False
        self.is_idle = False
        """Whether it has caught up, and the last batch was empty."""
        consumer.assign(list(self._lanes))
        for lane, offset in offsets.items():
            consumer.seek(self._places[lane], offset)

    async def offsets(self) -> dict[str, int]:
        """Where each lane goes on. That is past a transaction's markers, lest they count as lost records."""
        return {
            lane: records[0].offset if records else await self._consumer.position(self._places[lane])
            for lane, records in self._buffers.items()
        }

    async def _fetch(self, wanted: Sequence[str], wait_ms: int) -> None:
        places = [self._places[lane] for lane in wanted]
        # The broker waits as long as we do. But there is one request at a time, which leaves out the lanes
        # whose records wait for us, so those made while we work must be brief.
        fetcher = self._consumer._fetcher
        fetcher._fetch_max_wait_ms = max(FETCH_MS, wait_ms)
        if by_place := await self._consumer.getmany(*places, timeout_ms=wait_ms):
            fetcher._fetch_max_wait_ms = FETCH_MS
        for place, fetched in by_place.items():
            for records in fetched:
                self._buffers[self._lanes[place]] += records
            self._stamps_ms[self._lanes[place]] = fetched[-1][-1].timestamp

    def _cut(self, lane: str, count: int) -> list[Any]:
        records, self._buffers[lane] = self._buffers[lane][:count], self._buffers[lane][count:]
        return records

    async def again(self, offsets: Mapping[str, int]) -> Batch:
        """The batch that once ended at these offsets."""
        batch = {}
        for lane, offset in offsets.items():
            while await self._consumer.position(self._places[lane]) < offset:
                await self._fetch([lane], FETCH_MS)
            batch[lane] = self._cut(lane, bisect_left(self._buffers[lane], offset, key=attrgetter("offset")))
        return batch

    async def next(self, wait_ms: int) -> Batch:
        """What has come. A backlog is read in step, or one topic would pile up waiting for another."""
        if wanted := [lane for lane, records in self._buffers.items() if len(records) < MOST_RECORDS]:
            await self._fetch(wanted, 0 if self._more else wait_ms)
        horizon_ms, unread, behind = float("inf"), 0, False
        for lane, place in self._places.items():
            end, position = self._consumer.last_stable_offset(place), await self._consumer.position(place)
            if position != self._moved[lane][0] or lane not in wanted:
                self._moved[lane] = position, time.time()
            left = 1 if end is None else end - position
            if left > 0:
                horizon_ms, unread, behind = min(horizon_ms, self._stamps_ms[lane]), unread + left, True
            if len(self._buffers[lane]) > MOST_RECORDS:
                horizon_ms = min(horizon_ms, self._buffers[lane][MOST_RECORDS - 1].timestamp)
        batch = {
            lane: self._cut(lane, count)
            for lane, records in self._buffers.items()
            if (count := bisect_right(records, horizon_ms, key=attrgetter("timestamp")))
        }
        self._more = bool(batch) and any(self._buffers.values())
        self.lag_records = unread + sum(map(len, self._buffers.values()))
        self.caught_up = not behind and not self.lag_records and max(self._silences_s()) < FRESH_S
        self.is_idle = self.caught_up and not batch
        self._look_for_fault()
        return batch

    def _silences_s(self) -> list[float]:
        now_s = time.time()
        return [
            now_s - (self._consumer.last_poll_timestamp(place) or 0) / 1000 for place in self._places.values()
        ]

    def _unheard_s(self) -> dict[str, float]:
        """An answer may be old by the time that its records are taken, so taking them counts too."""
        silences_s, now_s = zip(self._places, self._silences_s(), strict=True), time.time()
        return {lane: min(silence_s, now_s - self._moved[lane][1]) for lane, silence_s in silences_s}

    @property
    def silence_s(self) -> float:
        """Of the lane that has been silent longest. Each may have another broker as its leader."""
        return max(self._unheard_s().values())

    @property
    def is_answered(self) -> bool:
        """Whether Kafka answers for any lane."""
        return min(self._unheard_s().values()) <= 2 * FRESH_S

    def _hold_up(self, lane: str, unheard_s: float) -> str | None:
        place = self._places[lane]
        if unheard_s > 2 * FRESH_S:
            return f"Kafka answers for other topics, but not for {place.topic}, partition {place.partition}."
        position, end = self._moved[lane][0], self._consumer.last_stable_offset(place)
        is_held = end is not None and end <= position < self._consumer.highwater(place)
        return open_transaction(place, position) if is_held else None

    def _look_for_fault(self) -> None:
        """When every lane is silent Kafka is merely away, and that time does not count."""
        unheard_s, now_s, answers = self._unheard_s(), time.monotonic(), self.is_answered
        found = filter(None, (self._hold_up(lane, s) for lane, s in unheard_s.items() if answers))
        self._held_since_s = {text: self._held_since_s.get(text, now_s) for text in found}
        self.fault = next((text for text, s in self._held_since_s.items() if now_s - s > STUCK_S), None)
