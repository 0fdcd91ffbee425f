"""The Faust app. It shares the partitions among monitors, and feeds each one's board.

It has no Faust table, whose changelog would repeat every report and can lose writes while the offsets are
committed. The offsets are saved with the board instead, and Faust commits none.
"""

import asyncio
import logging
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

import faust
from faust.app.base import BootStrategy
from faust.transport.drivers.aiokafka import AIOKafkaConsumerThread, Consumer

from corrfl_stream.services.faults import LastingError
from corrfl_stream.services.kafka import clients
from corrfl_stream.services.kafka.login import password, ssl_context
from corrfl_stream.services.lifecycle import Lifecycle
from corrfl_stream.services.monitor.board import Boards
from corrfl_stream.services.monitor.saving import INPUTS, resume
from corrfl_stream.settings.network import Kafka

log = logging.getLogger(__name__)

GROUP = "corrfl-monitor"
STOP_S = 5
JOIN_S = 60
"""Faust swallows the errors of joining a group, and would wait for ever."""
RESUMED_AT_ONCE = 8
MOST_RECORDS = 500
"""The most records in one of Faust's events."""


class _OnlyReading(BootStrategy):
    enable_web = enable_kafka_producer = False


class _App(faust.App):
    logger = logging.getLogger("faust")
    BootStrategy = _OnlyReading


class _CommittedOnly(AIOKafkaConsumerThread):
    """By default Faust skips aborted records only in an app that also writes transactions."""

    logger = _App.logger

    def _create_worker_consumer(self, transport: Any) -> Any:
        self.consumer.in_transaction = True
        try:
            return super()._create_worker_consumer(transport)
        finally:
            self.consumer.in_transaction = False


class Stream:
    def __init__(self, kafka: Kafka, partitions: int, boards: Boards) -> None:
        self._kafka, self._partitions, self._boards = kafka, partitions, boards
        self._app: Any = None
        self._connection = clients.connection("Faust")
        self._resumed = self._resuming = False

    @property
    def following(self) -> bool:
        return self._resumed and not self._app.rebalancing

    async def run(self, lifecycle: Lifecycle) -> None:
        """A crashed Faust app cannot be started again, so each attempt has a new one."""
        logging.getLogger("faust").setLevel(logging.CRITICAL)
        logging.getLogger("mode").setLevel(logging.CRITICAL)
        threading.excepthook = lambda ended: log.warning("Faust's thread ended with %r", ended.exc_value)
        await self._connection.keep_up(lambda: self._attempt(lifecycle), lifecycle.stopping)

    async def _attempt(self, lifecycle: Lifecycle) -> None:
        with tempfile.TemporaryDirectory(prefix="corrfl-monitor-") as folder:
            app = self._app = self._new_app(folder)
            starting = asyncio.create_task(app.start())
            try:
                await self._watch(app, starting, lifecycle)
            finally:
                self._resumed = self._resuming = False
                starting.cancel()
                with suppress(*clients.INTERRUPTIONS):
                    await asyncio.wait_for(app.stop(), STOP_S)

    async def _watch(self, app: Any, starting: asyncio.Task[None], lifecycle: Lifecycle) -> None:
        joined_s = time.monotonic()
        while not lifecycle.stopping.is_set():
            if self.following or self._resuming:
                joined_s = time.monotonic()
            elif time.monotonic() - joined_s > JOIN_S:
                raise TimeoutError(f"cannot join the group {GROUP}; check the broker and its ACLs")
            if error := app.crash_reason or (starting.done() and starting.exception()):
                known = isinstance(error, (*clients.INTERRUPTIONS, LastingError))
                raise error if known else ConnectionError(repr(error))
            await lifecycle.sleep(0.2)

    def _new_app(self, folder: str) -> Any:
        app: Any = _App(
            GROUP,
            broker=[f"kafka://{server}" for server in self._kafka.bootstrap.split(",")],
            broker_credentials=_credentials(self._kafka),
            broker_session_timeout=clients.SESSION_TIMEOUT_MS / 1000,
            broker_heartbeat_interval=0.5,
            broker_request_timeout=15,
            broker_rebalance_timeout=10,
            consumer_metadata_max_age_ms=clients.GROUP_METADATA_MS,
            broker_max_poll_records=MOST_RECORDS,
            datadir=folder,
            web_enabled=False,
            topic_partitions=self._partitions,
            topic_allow_declare=False,
            topic_disable_leader=True,
            stream_wait_empty=False,
        )
        boards = self._boards

        class FromTheBoards(Consumer):
            logger = _App.logger

            def _new_consumer_thread(self) -> _CommittedOnly:
                return _CommittedOnly(self, loop=self.loop, beacon=self.beacon)

            async def _getmany(self, active_partitions: Any, timeout: float) -> Any:
                """Make one event of a partition's records. Faust's cost is by the event, and is high."""
                fetched = await super()._getmany(active_partitions, timeout)
                return {place: [replace(some[-1], value=some)] for place, some in fetched.items() if some}

            async def perform_seek(self) -> None:
                places = [place for place in self.assignment() if place.partition in boards]
                await self.seek_wait({p: boards[p.partition].offsets.get(p.topic, 0) for p in places})

        app.transport.Consumer = FromTheBoards
        app.on_rebalance_complete.connect(self._take_partitions)
        inputs = app.topic(*INPUTS, key_serializer="raw", value_serializer="raw", acks=False)
        app.agent(inputs, name="reports")(self._read)
        return app

    async def _take_partitions(self, app: Any, **_: Any) -> None:
        """Load the boards before Faust reads on. Another monitor may have had any partition meanwhile."""
        mine = sorted({place.partition for place in app.consumer.assignment()})
        for partition in self._boards.keys() - mine:
            del self._boards[partition]
        self._resuming = True
        shares = [mine[first::RESUMED_AT_ONCE] for first in range(min(len(mine), RESUMED_AT_ONCE))]
        # This also catches the cancellation that aiokafka raises when a consumer stops without its broker.
        outcomes = await asyncio.gather(*map(self._resume, shares), return_exceptions=True)
        self._resuming = False
        if error := next(filter(None, outcomes), None):
            await app.crash(error)
        else:
            self._resumed = True
            self._connection.connected()
            log.info("monitor has partitions %s", mine)

    async def _resume(self, partitions: list[int]) -> None:
        async with clients.consumer(self._kafka) as consumer:
            for partition in partitions:
                self._boards[partition] = await resume(partition, self._partitions, consumer)

    async def _read(self, stream: Any) -> None:
        async for event in stream.events():
            message = event.message
            if board := self._boards.get(message.partition):
                for record in message.value:
                    board.read(message.topic, record)


def _credentials(kafka: Kafka) -> Any:
    context = ssl_context(kafka)
    if kafka.sasl_username:
        return faust.SASLCredentials(
            username=kafka.sasl_username,
            password=password(kafka),
            ssl_context=context,
            mechanism=kafka.sasl_mechanism,
        )
    return faust.SSLCredentials(context) if context else None
