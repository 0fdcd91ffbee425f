"""The one run loop: a role on one partition, with each of its outputs committed exactly once.

For every batch:

1. Step the role, and add the batch's offsets and clocks to the journal in memory.
2. In one transaction, write the role's outputs and the journal. Either both count or neither does.
3. Only then send heartbeats and running totals, outside the transaction. They may be lost or repeated.

To start, or after any failure:

1. Take the transactional id, which fences any other copy and aborts its open transaction.
2. Restore the checkpoint, and step through the journal again with the outputs thrown away.
3. Write a new checkpoint, so that no journal ever spans two versions of the code or its settings.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from typing import Any

from aiokafka.errors import OffsetOutOfRangeError

from corrfl_schemas.control import FINISHED, Clock, Position, Roster
from corrfl_schemas.fields import minute_at
from corrfl_schemas.liveness import Event
from corrfl_schemas.messages import Message, SignOfLife
from corrfl_stream.services.kafka import clients
from corrfl_stream.services.kafka.checkpoints import Checkpoints, make_current
from corrfl_stream.services.kafka.clock import HELD_REPLAY_S, ListeningClock
from corrfl_stream.services.kafka.feed import Batch, Feed
from corrfl_stream.services.kafka.meter import Meter
from corrfl_stream.services.kafka.moving import OTHER_LANES_S, read_after_move
from corrfl_stream.services.kafka.recovery import Job, recover
from corrfl_stream.services.kafka.sink import SEND_TIMEOUT_S, Outgoing, send, to_records
from corrfl_stream.state.checkpoint import Step

log = logging.getLogger(__name__)

PACE_S = 0.05
"""The least time between batches: a transaction costs about as much."""
REPORT_S = 0.25
MOST_UNWRITTEN_STEPS = 600
CHECKPOINT_WORK_S = 2.0
CHECKPOINT_EVERY_S = 3600.0
"""A checkpoint is written once replaying the journal would take that work, or after this time."""


class Runner:
    def __init__(self, job: Job, partition: int) -> None:
        self.job, self.partition = job, partition
        self.role = job.make_role()
        self.checkpoints = Checkpoints(job.kafka, self.role.name, partition)
        self.meter = Meter(self.role.name, partition)
        self.clock = ListeningClock(0, time.monotonic())
        self.unwritten: list[Step] = []
        self.running = False
        self._work_s = self._checkpoint_cost_s = self._checkpointed_s = self._swept_s = self._reported_s = 0.0
        self._checkpointed_rooms = 0
        self._rosters_changed = False
        self._position: int | None = None

    @property
    def ready(self) -> bool:
        return self.running and not self.clock.cut_off

    async def run(self, stopping: asyncio.Event, connected: Callable[[], None]) -> None:
        """Until `stopping` is set, or it has to recover. Raises if it is cut off or fenced."""
        kafka = self.job.kafka
        async with AsyncExitStack() as stack:
            async with asyncio.timeout(SEND_TIMEOUT_S):
                self.plain = await stack.enter_async_context(clients.producer(kafka))
                await self._say(self.role.greeting())
                fenced = clients.producer(kafka, self.checkpoints.fence)
                self.transactional = await stack.enter_async_context(fenced)
                consumer = await stack.enter_async_context(clients.consumer(kafka, reset="none"))
            await self._recover(consumer)
            self.running = True
            connected()
            # Records have gone from under it. Recovering from a fresh checkpoint will tell which.
            with suppress(OffsetOutOfRangeError):
                while not stopping.is_set() and not self._leaves_other_lanes():
                    await self._turn()
            await self._checkpoint()
            await self._report()

    async def _recover(self, consumer: Any) -> None:
        saved = await read_after_move(self.job, self.checkpoints, self.transactional, consumer)
        self.progress = progress = await recover(self.job, self.checkpoints, saved, consumer)
        self.role, self.clock.now_s = progress.role, progress.now_s
        self.feed = Feed(consumer, self.partition, progress.offsets)
        await self._checkpoint()
        await self._say(self.role.reminders())
        if self.role.rooms:
            self.clock.pause(time.monotonic())

    def _leaves_other_lanes(self) -> bool:
        progress = self.progress
        if progress.moved_at_s and time.time() - progress.moved_at_s > OTHER_LANES_S and self.feed.caught_up:
            progress.offsets = {topic: progress.offsets[topic] for topic in self.role.inputs}
            progress.moved_at_s = None
            return True
        return False

    async def _turn(self) -> None:
        began_s = time.monotonic()
        batch = await self.feed.next(wait_ms=50)
        fetched_s = time.monotonic()
        now_s = self.clock.tick(fetched_s, self.feed.silence_s)
        # Looking for timeouts visits every room, so many rooms are looked at less often.
        sweep = self.feed.caught_up and fetched_s - self._swept_s >= max(0.1, len(self.role.rooms) / 1000)
        urgent = False
        if batch or sweep:
            self._swept_s = fetched_s if sweep else self._swept_s
            moved = dict(sorted((await self.feed.offsets()).items() - self.progress.offsets.items()))
            step = Step(now_s, sweep, moved, minute_at(time.time()))
            outputs, signs, events = await asyncio.to_thread(self._work, batch, step)
            self.unwritten.append(step)
            if outputs or len(self.unwritten) > MOST_UNWRITTEN_STEPS:
                await self._commit(outputs)
            await send(self.plain, signs)
            self.meter.batch(batch, events, time.monotonic() - fetched_s)
            for event in events:
                log.info("%s in %s", event.kind, event.room, extra={"event": event.model_dump(mode="json")})
            urgent = bool(events)
        if self.clock.cut_off:
            await asyncio.sleep(PACE_S)
            return
        if urgent or fetched_s - self._reported_s >= REPORT_S:
            await self._report()
        overworked = self._work_s > max(CHECKPOINT_WORK_S, 20 * self._checkpoint_cost_s)
        # A new room may have started warm, from a file that a later start might not have. And `corrfl export`
        # reads checkpoints, where it must not find what has retired.
        changed = self._rosters_changed or len(self.role.rooms) != self._checkpointed_rooms
        if overworked or changed or fetched_s - self._checkpointed_s > CHECKPOINT_EVERY_S:
            await self._checkpoint()
        if not self.feed.lag_records:
            await asyncio.sleep(began_s + PACE_S - time.monotonic())

    def _work(self, batch: Batch, step: Step) -> tuple[Outgoing, Outgoing, list[Event]]:
        began_s = time.thread_time()
        messages = self.progress.decode(batch)
        for message in messages:
            if isinstance(message, Clock):
                self.clock.pause(time.monotonic(), 0 if message.started_at_s else HELD_REPLAY_S)
            self._rosters_changed |= isinstance(message, Roster) and self.role.name.startswith("worker")
        out = self.progress.step(messages, step)
        self._work_s += time.thread_time() - began_s + 0.0002
        signs: list[Message] = [message for message in out if isinstance(message, SignOfLife)]
        outputs: list[Message] = [message for message in out if not isinstance(message, SignOfLife)]
        return (
            self._to_records(outputs),
            self._to_records(signs),
            [message for message in out if isinstance(message, Event)],
        )

    async def _commit(self, outputs: Outgoing) -> None:
        async with asyncio.timeout(SEND_TIMEOUT_S):
            await self.transactional.begin_transaction()
            await send(self.transactional, outputs | self.checkpoints.journal(self.unwritten))
            await self.transactional.commit_transaction()
        self.unwritten = []

    async def _checkpoint(self) -> None:
        began_s, began_cpu_s = time.monotonic(), time.thread_time()
        async with asyncio.timeout(SEND_TIMEOUT_S + len(self.role.rooms) / 10):
            staged = await self.progress.stage(self.transactional)
            await make_current(self.transactional, [staged], self._to_records(self.progress.news))
        self.unwritten, self.progress.news, self._work_s = [], [], 0
        self._checkpointed_rooms, self._rosters_changed = len(self.role.rooms), False
        self._checkpointed_s, self._checkpoint_cost_s = began_s, time.thread_time() - began_cpu_s

    async def _report(self) -> None:
        self._reported_s, progress = time.monotonic(), self.progress
        messages = self.role.reports()
        messages += self.meter.reports(self.feed.lag_records, progress.dead_letters, progress.lost_inputs)
        elapsed_min = self.role.elapsed_min()
        if elapsed_min is not None and not elapsed_min == self._position == FINISHED:
            messages.append(
                Position(service=self.role.name, partition=self.partition, elapsed_min=elapsed_min)
            )
        self._position = elapsed_min
        await self._say(messages)

    async def _say(self, messages: list[Message]) -> None:
        await send(self.plain, self._to_records(messages))

    def _to_records(self, messages: list[Message]) -> Outgoing:
        return to_records(messages, self.job.partitions, self.partition)
