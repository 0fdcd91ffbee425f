"""The one run loop: a role on one partition, with each of its outputs committed exactly once.

For every batch:

1. Step the role, and add the batch's offsets and clock to the journal in memory.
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
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import Any

from corrfl_schemas.control import FINISHED, Clock, Position
from corrfl_schemas.decode import decode
from corrfl_schemas.liveness import DeadLetter, Event
from corrfl_schemas.messages import Message, SignOfLife, topic_of
from corrfl_stream.roles.core.role import Role
from corrfl_stream.services.kafka import clients
from corrfl_stream.services.kafka.checkpoints import Checkpoints, Manifest, Step
from corrfl_stream.services.kafka.clock import HELD_REPLAY_S, ListeningClock
from corrfl_stream.services.kafka.feed import Batch, Feed
from corrfl_stream.services.kafka.meter import Meter
from corrfl_stream.services.kafka.sink import SEND_TIMEOUT_S, Outgoing, send, to_records
from corrfl_stream.settings.network import Kafka

log = logging.getLogger(__name__)

PACE_S = 0.05
"""The least time between batches: a transaction costs about as much."""
REPORT_S = 0.25
MOST_UNWRITTEN_STEPS = 600
CHECKPOINT_WORK_S = 2.0
CHECKPOINT_EVERY_S = 3600.0
"""A checkpoint is written once replaying the journal would take that work, or after this time."""


@dataclass(frozen=True)
class Job:
    kafka: Kafka
    partitions: int
    make_role: Callable[[], Role[Any]]


class Runner:
    def __init__(self, job: Job, partition: int) -> None:
        self.job, self.partition = job, partition
        self.role = job.make_role()
        self.checkpoints = Checkpoints(job.kafka, self.role.name, partition)
        self.meter = Meter(self.role.name, partition)
        self.clock = ListeningClock(0, time.monotonic())
        self.offsets: dict[str, int] = {}
        self.unwritten: list[Step] = []
        self.running = False
        self._work_s = self._checkpoint_cost_s = self._checkpointed_s = self._swept_s = self._reported_s = 0.0
        self._checkpointed_rooms = 0
        self._position: int | None = None

    @property
    def ready(self) -> bool:
        return self.running and not self.clock.cut_off

    async def run(self, stopping: asyncio.Event, connected: Callable[[], None]) -> None:
        """Until `stopping` is set. Raises if the broker is lost or another copy takes over."""
        kafka, name = self.job.kafka, self.role.name
        async with AsyncExitStack() as stack:
            async with asyncio.timeout(SEND_TIMEOUT_S):
                self.plain = await stack.enter_async_context(clients.producer(kafka))
                await self._say(self.role.greeting())
                fence = f"corrfl-{name}.{self.partition}"
                self.transactional = await stack.enter_async_context(clients.producer(kafka, fence))
                consumer = await stack.enter_async_context(clients.consumer(kafka))
            await self._recover(consumer)
            self.running = True
            connected()
            while not stopping.is_set():
                await self._turn()
            await self._checkpoint()
            await self._report()

    async def _recover(self, consumer: Any) -> None:
        role = self.role
        saved = await self.checkpoints.read(role.recipe, self.job.partitions)
        self.offsets = dict(saved.manifest.offsets) if saved else {}
        self.feed = Feed(consumer, role.inputs, self.partition, self.offsets)
        if saved:
            timeouts, precision = role.timeouts, role.precision
            await asyncio.to_thread(role.restore, saved.parts)
            self.meter.dead_letters, self.clock.now_s = saved.manifest.dead_letters, saved.manifest.now_s
            for step in saved.steps:
                await asyncio.to_thread(self._step, await self.feed.again(step[2]), step)
                self.clock.now_s = step[0]
            role.timeouts, role.precision = timeouts, precision
            log.info(
                "%s resumed partition %d after %d journalled batches",
                role.name,
                self.partition,
                len(saved.steps),
            )
        await self._checkpoint()
        await self._say(role.reminders())
        if role.rooms:
            self.clock.pause(time.monotonic())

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
            step = (now_s, sweep, {topic: records[-1].offset + 1 for topic, records in batch.items()})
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
        # A new room may have started warm, from a file that a later start might not have.
        grown = len(self.role.rooms) > self._checkpointed_rooms
        if overworked or grown or fetched_s - self._checkpointed_s > CHECKPOINT_EVERY_S:
            await self._checkpoint()
        if not self.feed.lag_records:
            await asyncio.sleep(began_s + PACE_S - time.monotonic())

    def _step(self, batch: Batch, step: Step) -> list[Message]:
        now_s, sweep, offsets = step
        role, messages = self.role, []
        for topic in role.inputs:
            wanted = {key: role.wants(topic, key) for key in {record.key for record in batch.get(topic, ())}}
            messages += decode(topic, [record for record in batch.get(topic, ()) if wanted[record.key]])
        for clock in (message for message in messages if isinstance(message, Clock)):
            self.clock.pause(time.monotonic(), 0 if clock.started_at_s else HELD_REPLAY_S)
        out = role.step(map(self._if_ours, messages), now_s, sweep)
        self.offsets |= offsets
        self.meter.dead_letters += sum(isinstance(message, DeadLetter) for message in out)
        return [m.model_copy(update={"service": role.name}) if isinstance(m, DeadLetter) else m for m in out]

    def _if_ours(self, message: Message) -> Message:
        room = getattr(message, "room", None)
        if not room or (right := clients.partition_of(room, self.job.partitions)) == self.partition:
            return message
        reason = (
            f"on partition {self.partition}, not {right}: use the room as key, and the murmur2 partitioner"
        )
        return DeadLetter(topic=topic_of(message), room=room, reason=reason)

    def _work(self, batch: Batch, step: Step) -> tuple[Outgoing, Outgoing, list[Event]]:
        began_s = time.thread_time()
        out = self._step(batch, step)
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
        manifest = Manifest(
            recipe=self.role.recipe,
            partitions=self.job.partitions,
            offsets=self.offsets,
            now_s=self.clock.now_s,
            dead_letters=self.meter.dead_letters,
        )
        async with asyncio.timeout(SEND_TIMEOUT_S + len(self.role.rooms) / 10):
            await self.checkpoints.write(self.transactional, manifest, self.role.save())
        self.unwritten, self._work_s, self._checkpointed_rooms = [], 0, len(self.role.rooms)
        self._checkpointed_s, self._checkpoint_cost_s = began_s, time.thread_time() - began_cpu_s

    async def _report(self) -> None:
        self._reported_s = time.monotonic()
        messages = self.role.reports() + self.meter.reports(self.feed.lag_records)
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
