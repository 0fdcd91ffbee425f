"""The one run loop: a role on one partition, with each of its outputs committed exactly once.

For every batch:

1. Step the role, and add the batch's offsets and clocks to the journal in memory.
2. In one transaction, write the role's outputs and the journal. Either both count or neither does.
   If a room has just failed, which it might not do again, a checkpoint takes the journal's place.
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

from corrfl_schemas.control import Clock, Position
from corrfl_schemas.encode import encode
from corrfl_schemas.fields import minute_at
from corrfl_schemas.liveness import Event
from corrfl_schemas.messages import Message, SignOfLife
from corrfl_stream.roles.checkpoint import Step
from corrfl_stream.services.faults import watching
from corrfl_stream.services.kafka import clients
from corrfl_stream.services.kafka.checkpoints import Checkpoints, make_current
from corrfl_stream.services.kafka.clock import HELD_REPLAY_S, ListeningClock
from corrfl_stream.services.kafka.feed import Batch, Feed
from corrfl_stream.services.kafka.meter import Meter
from corrfl_stream.services.kafka.moving import OTHER_LANES_S, read_after_move
from corrfl_stream.services.kafka.pacing import Pacing
from corrfl_stream.services.kafka.recovery import Job, recover
from corrfl_stream.services.kafka.sink import SEND_TIMEOUT_S, Outgoing, send, to_records
from corrfl_stream.services.kafka.threads import threads_of

log = logging.getLogger(__name__)

MOST_UNWRITTEN_STEPS = 600


class Runner:
    def __init__(self, job: Job, partition: int) -> None:
        self.job, self.partition = job, partition
        self.role = job.make_role()
        self.checkpoints = Checkpoints(job.kafka, self.role.name, partition)
        self.threads = threads_of(self.role.name)
        self.meter = Meter(self.role.name, partition)
        self.clock = ListeningClock(0, time.monotonic())
        self.unwritten: list[Step] = []
        self.running = False

    @property
    def ready(self) -> bool:
        return self.running and not self.clock.cut_off

    @property
    def can_checkpoint(self) -> bool:
        """A deleted topic is silent too, and then only a checkpoint keeps what was learned from it."""
        return self.ready or (self.running and self.feed.is_answered)

    async def run(self, stopping: asyncio.Event, connected: Callable[[], None]) -> None:
        """Until `stopping` is set, or it has to recover. Raises if it is cut off or fenced."""
        kafka = self.job.kafka
        async with AsyncExitStack() as stack:
            async with asyncio.timeout(SEND_TIMEOUT_S):
                # Reports are most of what it sends, and much alike.
                self.plain = await stack.enter_async_context(clients.producer(kafka, compression_type="gzip"))
                await self._say(self.role.greeting())
                fenced = clients.producer(kafka, self.checkpoints.fence)
                self.transactional = await stack.enter_async_context(fenced)
                consumer = await stack.enter_async_context(clients.batch_consumer(kafka))
            await self._recover(consumer)
            self.running = True
            connected()
            # Records have gone from under it. Recovering from a fresh checkpoint will tell which.
            with suppress(OffsetOutOfRangeError), watching(lambda: self.feed.fault):
                while not stopping.is_set() and not self._leaves_other_lanes():
                    await self._turn()
            await self._checkpoint()
            await self._report(urgent=True)

    async def _recover(self, consumer: Any) -> None:
        saved = await read_after_move(self.job, self.checkpoints, self.transactional, consumer)
        self.progress = progress = await recover(self.job, self.checkpoints, saved, consumer)
        self.role, self.clock.now_s = progress.role, progress.now_s
        self.feed, self.pacing = Feed(consumer, self.partition, progress.offsets), Pacing(self.role)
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
        batch = await self.feed.next(self.pacing.wait_ms(self.feed.is_idle))
        fetched_s = time.monotonic()
        now_s = self.clock.tick(fetched_s, self.feed.silence_s)
        sweep = self.feed.caught_up and self.pacing.sweeps(fetched_s, bool(batch))
        events: list[Event] = []
        if batch or sweep:
            moved = dict(sorted((await self.feed.offsets()).items() - self.progress.offsets.items()))
            events = await self._step(batch, Step(now_s, sweep, moved, minute_at(time.time())))
            self.meter.batch(batch, events, time.monotonic() - fetched_s)
        if self.clock.cut_off:
            await asyncio.sleep(self.pacing.turn_s)
            return
        await self._report(urgent=bool(events))
        has_turn = not self.threads.checkpointing
        if self.pacing.needs_checkpoint or (self.pacing.wants_checkpoint(fetched_s) and has_turn):
            await self._checkpoint()
        if not self.feed.lag_records:
            await asyncio.sleep(began_s + self.pacing.turn_s - time.monotonic())

    async def _step(self, batch: Batch, step: Step) -> list[Event]:
        failures = self.role.last_failures
        outputs, signs, events = await self.threads.step(self.role.name, self._work, batch, step)
        self.unwritten.append(step)
        if self.role.last_failures - failures:
            await self._checkpoint(outputs)
        elif outputs or len(self.unwritten) > MOST_UNWRITTEN_STEPS:
            await self._commit(outputs)
        await send(self.plain, signs)
        for event in events:
            log.info("%s in %s", event.kind, event.room, extra={"event": event.model_dump(mode="json")})
        return events

    def _work(self, batch: Batch, step: Step) -> tuple[Outgoing, Outgoing, list[Event]]:
        began_s = time.thread_time()
        messages = self.progress.decode(batch)
        for message in messages:
            if isinstance(message, Clock):
                self.clock.pause(time.monotonic(), 0 if message.started_at_s else HELD_REPLAY_S)
        out = self.progress.step(messages, step)
        self.pacing.stepped(messages, time.thread_time() - began_s)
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

    async def _checkpoint(self, outputs: Outgoing | None = None) -> None:
        began_s = time.monotonic()
        self.threads.checkpointing.add(self)
        try:
            async with asyncio.timeout(SEND_TIMEOUT_S + len(self.role.rooms) / 10):
                staged = await self.progress.stage(self.transactional)
                outputs = dict(outputs or {})
                for place, news in self._to_records(self.progress.news).items():
                    outputs[place] = outputs.get(place, []) + news
                await make_current(self.transactional, [staged], outputs)
        finally:
            self.threads.checkpointing.remove(self)
        self.unwritten, self.progress.news = [], []
        self.pacing.checkpointed(began_s, staged.cost_s)

    async def _report(self, urgent: bool) -> None:
        now_s, progress = time.monotonic(), self.progress
        messages = self.meter.reports(
            self.feed.lag_records, progress.dead_letters, progress.lost_inputs, self.role.failing
        )
        if (elapsed_min := self.pacing.position(now_s)) is not None:
            messages.append(
                Position(service=self.role.name, partition=self.partition, elapsed_min=elapsed_min)
            )
        if urgent or self.pacing.reports(now_s):
            messages += await self.threads.step(self.role.name, self.role.reports)
        if messages:
            await self._say(messages)

    async def _say(self, messages: list[Message]) -> None:
        await send(self.plain, self._to_records(messages))

    def _to_records(self, messages: list[Message]) -> Outgoing:
        try:
            return to_records(messages, self.job.partitions, self.partition)
        except Exception:
            return to_records(filter(self._can_encode, messages), self.job.partitions, self.partition)

    def _can_encode(self, message: Message) -> bool:
        """A room has failed if it makes a message that cannot be written."""
        try:
            encode(message)
        except Exception as error:
            if not (room := getattr(message, "room", None)):
                raise
            self.role.blame(room, error)
            return False
        return True
