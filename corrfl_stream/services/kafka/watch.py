"""Watches over a service on Kafka: restarts its work when the topics change, and reports its faults."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from corrfl_schemas import topics
from corrfl_schemas.errors import InputError
from corrfl_schemas.scores import MAX_FAULT_CHARS, ServiceReport
from corrfl_stream.services.faults import Part, faults, watching
from corrfl_stream.services.kafka import clients
from corrfl_stream.services.kafka.internals import TopicFacts, describe
from corrfl_stream.services.kafka.sink import Outgoing, send, to_records
from corrfl_stream.services.lifecycle import Lifecycle
from corrfl_stream.settings.network import Kafka

log = logging.getLogger(__name__)

LOOK_EVERY_S = 0.5
PARTITIONS_A_SECOND = 2000
"""Metadata for many partitions takes time to parse, so it is asked for less often."""
MAKE_AGAIN_AFTER_S = 5.0
"""Whoever deleted a topic gets this long to make it again their own way."""
DISORDER_S = 30.0
"""Topics that are missing or uneven for this long are a fault. Any change makes them so for a moment."""
FAULT_REPORT_S, FAULT_SEND_S = 2.0, 5.0

Work = Callable[[Lifecycle, int], Coroutine[Any, Any, None]]
"""Takes a lifecycle of its own and the number of partitions, and returns soon after it is told to stop."""


async def with_topics(kafka: Kafka, lifecycle: Lifecycle, work: Work) -> None:
    """Wait for the broker, then work until the service stops.

    When a topic is deleted or gains partitions the service is not ready, and the work is stopped and then
    started again. So no work has to cope with topics that change under it.
    """
    watch = _Watch(kafka, work)
    lifecycle.checks.append(lambda: watch.ready)
    reporting = asyncio.create_task(_report_faults(kafka))
    try:
        if await lifecycle.unless_stopped(clients.prepare_topics(kafka, patient=True)):
            with watching(watch.fault):
                await watch.run(lifecycle)
    except clients.DENIALS as error:
        raise clients.denied(error) from None
    finally:
        reporting.cancel()
        await asyncio.wait([reporting])


class _Watch:
    def __init__(self, kafka: Kafka, work: Work) -> None:
        self._kafka, self._work = kafka, work
        self._facts: dict[str, TopicFacts] = {}
        """The topics as they were last seen with nothing wrong."""
        self._trouble: str | None = None
        self._troubled_s = 0.0
        self._working = Lifecycle()

    def fault(self) -> str | None:
        return self._trouble if time.monotonic() - self._troubled_s > DISORDER_S else None

    @property
    def ready(self) -> bool:
        return self._working.ready and not self._trouble

    async def run(self, lifecycle: Lifecycle) -> None:
        connection = clients.connection("The watch on Kafka's topics")
        looking = asyncio.create_task(
            connection.keep_up(lambda: self._look(connection.connected), lifecycle.stopping)
        )
        stopped = asyncio.create_task(lifecycle.stopping.wait())
        stopped.add_done_callback(lambda _: self._working.stopping.set())
        looking.add_done_callback(lambda _: self._working.stopping.set())
        try:
            while not lifecycle.stopping.is_set() and not looking.done():
                if self._facts and not self._trouble:
                    self._working = Lifecycle()
                    await self._work(self._working, self._facts[topics.CONTROL].partitions)
                await lifecycle.sleep(0.02)
            if looking.done():
                looking.result()
        finally:
            looking.cancel()
            stopped.cancel()
            await asyncio.wait([looking])

    async def _look(self, connected: Callable[[], None]) -> None:
        async with clients.admin(self._kafka) as admin:
            whole_s = time.monotonic()
            while True:
                facts = await describe(admin, topics.CONFIGS)
                connected()
                # The work goes on while a topic is missing: it may need that one for its last checkpoint.
                if missing := sorted(topics.CONFIGS.keys() - facts.keys()):
                    if time.monotonic() - whole_s > MAKE_AGAIN_AFTER_S:
                        await self._make_again(admin, facts)
                    else:
                        self._note_trouble(
                            f"Kafka no longer has {', '.join(missing)}, which will be made again."
                        )
                else:
                    whole_s = time.monotonic()
                    self._note_facts(facts)
                partitions = sum(topic.partitions for topic in facts.values())
                await asyncio.sleep(max(LOOK_EVERY_S, partitions / PARTITIONS_A_SECOND))

    async def _make_again(self, admin: Any, facts: dict[str, TopicFacts]) -> None:
        try:
            await clients.create_missing(admin, facts, self._kafka.partitions)
        except InputError as error:
            self._note_trouble(str(error))

    def _note_facts(self, facts: dict[str, TopicFacts]) -> None:
        self._note_trouble(clients.unevenness(facts, self._kafka))
        if facts != self._facts and not self._working.stopping.is_set():
            if self._facts:
                changed = ", ".join(topic for topic in facts if facts[topic] != self._facts[topic])
                log.warning("these topics were made again or have new partitions: %s", changed)
            self._working.stopping.set()
        if not self._trouble:
            self._facts = facts

    def _note_trouble(self, trouble: str | None) -> None:
        if trouble and trouble != self._trouble:
            log.error("%s", trouble)
        if not self._trouble:
            self._troubled_s = time.monotonic()
        self._trouble = trouble


async def _report_faults(kafka: Kafka) -> None:
    """Tell the log and the monitor of this process's faults, until cancelled."""
    before: dict[Part, str] = {}
    while True:
        await asyncio.sleep(FAULT_REPORT_S)
        now = faults()
        for part in sorted(now.keys() - before.keys()):
            log.error("%s has a fault on partition %d: %s", *part, now[part])
        for part in sorted(before.keys() - now.keys()):
            log.info("%s no longer has a fault on partition %d", *part)
        if before := now:
            # The part at fault may have no producer, so this makes its own. The monitor is denied the topic,
            # and shows its faults itself.
            with suppress(*clients.INTERRUPTIONS, InputError):
                async with asyncio.timeout(FAULT_SEND_S), clients.producer(kafka) as producer:
                    for part, text in now.items():
                        await send(producer, _fault_records(part, text))


def _fault_records(part: Part, text: str) -> Outgoing:
    idle = {"lag_records": 0, "step_s": 0, "delay_s": 0, "dead_letters": 0}
    report = ServiceReport(**part._asdict(), **idle, sent_at_s=time.time(), fault=text[:MAX_FAULT_CHARS])
    return to_records([report], part.partition + 1, home=part.partition)
