"""Reads a role's input topics together, in batches."""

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
"""A batch has at most this many records of one lane."""
FRESH_S = 0.5
"""Only an answer this recent shows that the role has read all of a lane."""
LONGEST_USUAL_PAUSE_S = 2.0
"""An answer does not age during a pause, up to this long. After a longer one, minutes may lie unread."""
SILENT_S = 1.0
"""A lane is silent once Kafka has not answered for it for this long."""
STUCK_S = 120.0
"""A lane that is held up this long has a fault. Elections and our own transactions take far less."""


def lane_of(place: Any, own: int) -> str:
    return f"{place.topic}" if place.partition == own else f"{place.topic}@{place.partition}"


def place_of(lane: str, own: int) -> Any:
    topic, _, partition = lane.partition("@")
    return TopicPartition(topic, int(partition or own))


def open_transaction(consumer: Any, place: Any, position: int) -> str | None:
    """What to tell the user, if an open transaction keeps the consumer from reading past `position`."""
    stable = consumer.last_stable_offset(place)
    if stable is None or not stable <= position < consumer.highwater(place):
        return None
    return (
        f"A transaction that is still open at offset {position} holds back {place.topic}, partition "
        f"{place.partition}. See docs/runbook.md#servicefault."
    )


class Feed:
    """The public attributes describe the inputs as they were at the last call of `next`."""

    def __init__(self, consumer: Any, partition: int, offsets: Mapping[str, int]) -> None:
        """`consumer` is a `batch_consumer`."""
        self.lag_records = 0
        self.caught_up = False
        self.silence_s = 0.0
        """The longest silence of any lane. Each lane may have a different broker as its leader."""
        self.is_answered = True
        """Whether Kafka answers for at least one lane."""
        self.fault: str | None = None
        """What has held up a lane for too long."""
        self._consumer = consumer
        self._places = {lane: place_of(lane, partition) for lane in offsets}
        self._lanes = {place: lane for lane, place in self._places.items()}
        self._buffers: Batch = {lane: [] for lane in offsets}
        self._newest_stamps_ms = dict.fromkeys(offsets, 0)
        self._positions = dict.fromkeys(offsets, -1)
        self._moved_s = dict.fromkeys(offsets, time.time())
        """When each lane's position last moved, or it was not fetched because its buffer was full."""
        self._held_since_s: dict[str, float] = {}
        self._has_backlog = False
        self._paused_at_s: float | None = None
        consumer.assign(list(self._lanes))
        for lane, offset in offsets.items():
            consumer.seek(self._places[lane], offset)

    async def offsets(self) -> dict[str, int]:
        """Each lane's next offset. It lies past transaction markers, so that they never count as lost."""
        return {
            lane: records[0].offset if records else await self._consumer.position(self._places[lane])
            for lane, records in self._buffers.items()
        }

    def pause(self) -> None:
        """Send no fetch request until the next call of `next`. The consumer would otherwise keep polling."""
        self._consumer.pause(*self._lanes)
        self._paused_at_s = time.time()

    async def _resume(self) -> float:
        """End the pause, if there is one, and return how long it was."""
        if self._paused_at_s is None:
            return 0
        self._consumer.resume(*self._lanes)
        paused_s, self._paused_at_s = time.time() - self._paused_at_s, None
        # Take the answers that came during the pause, so that this turn still asks every broker anew.
        await self._fetch(list(self._places), 0)
        return paused_s

    async def _fetch(self, lanes: Sequence[str], wait_ms: int) -> None:
        places = [self._places[lane] for lane in lanes]
        for place, fetched in (await self._consumer.getmany(*places, timeout_ms=wait_ms)).items():
            for records in fetched:
                self._buffers[self._lanes[place]] += records
            self._newest_stamps_ms[self._lanes[place]] = fetched[-1][-1].timestamp

    def _cut(self, lane: str, count: int) -> list[Any]:
        records, self._buffers[lane] = self._buffers[lane][:count], self._buffers[lane][count:]
        return records

    async def again(self, offsets: Mapping[str, int]) -> Batch:
        """Read again the batch that the journal says ended at these offsets."""
        batch = {}
        for lane, offset in offsets.items():
            while await self._consumer.position(self._places[lane]) < offset:
                await self._fetch([lane], FETCH_MS)
            batch[lane] = self._cut(lane, bisect_left(self._buffers[lane], offset, key=attrgetter("offset")))
        return batch

    async def next(self, wait_ms: int) -> Batch:
        """The records that have come, after waiting for some for up to `wait_ms`.

        A backlog is given up to the same broker time on every lane. Otherwise one topic's records would pile
        up in the role while it waits for another's.
        """
        paused_s = await self._resume()
        if wanted := [lane for lane, records in self._buffers.items() if len(records) < MOST_RECORDS]:
            await self._fetch(wanted, 0 if self._has_backlog else wait_ms)
        until_ms, unfetched = float("inf"), 0
        for lane, place in self._places.items():
            end, position = self._consumer.last_stable_offset(place), await self._consumer.position(place)
            if position != self._positions[lane] or lane not in wanted:
                self._positions[lane], self._moved_s[lane] = position, time.time()
            if (left := 1 if end is None else end - position) > 0:
                until_ms, unfetched = min(until_ms, self._newest_stamps_ms[lane]), unfetched + left
            if len(self._buffers[lane]) > MOST_RECORDS:
                until_ms = min(until_ms, self._buffers[lane][MOST_RECORDS - 1].timestamp)
        batch = {
            lane: self._cut(lane, count)
            for lane, records in self._buffers.items()
            if (count := bisect_right(records, until_ms, key=attrgetter("timestamp")))
        }
        self._has_backlog = bool(batch) and any(self._buffers.values())
        self.lag_records = unfetched + sum(map(len, self._buffers.values()))
        self._measure_silence(paused_s)
        return batch

    def _measure_silence(self, paused_s: float) -> None:
        # Kafka was not asked during the pause, so that time is no silence.
        now_s = time.time() - paused_s
        answered_s = {
            lane: (self._consumer.last_poll_timestamp(place) or 0) / 1000
            for lane, place in self._places.items()
        }
        age_s = time.time() - min(paused_s, LONGEST_USUAL_PAUSE_S) - min(answered_s.values())
        self.caught_up = not self.lag_records and age_s < FRESH_S
        # An answer may be old by the time that its records are taken, so taking them also ends a silence.
        silences_s = {lane: now_s - max(at_s, self._moved_s[lane]) for lane, at_s in answered_s.items()}
        self.silence_s, self.is_answered = max(silences_s.values()), min(silences_s.values()) <= SILENT_S
        # While every lane is silent Kafka is merely away, which is no fault.
        hold_ups = [self._hold_up(lane, s) for lane, s in silences_s.items()] if self.is_answered else []
        at_s = time.monotonic()
        self._held_since_s = {text: self._held_since_s.get(text, at_s) for text in hold_ups if text}
        self.fault = next((text for text, s in self._held_since_s.items() if at_s - s > STUCK_S), None)

    def _hold_up(self, lane: str, silence_s: float) -> str | None:
        place = self._places[lane]
        if silence_s > SILENT_S:
            return f"Kafka answers for other topics, but not for {place.topic}, partition {place.partition}."
        return open_transaction(self._consumer, place, self._positions[lane])
