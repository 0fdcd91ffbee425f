"""Runs the monitor on Kafka: the stream that reads, the saver that writes, and the routes."""

import asyncio
import time
from collections.abc import Sequence
from functools import partial
from typing import Any

from corrfl_stream.services.kafka import clients
from corrfl_stream.services.kafka.sink import send, to_records
from corrfl_stream.services.kafka.watch import with_topics
from corrfl_stream.services.lifecycle import Lifecycle, serve
from corrfl_stream.services.monitor.board import Boards
from corrfl_stream.services.monitor.routes import Routes
from corrfl_stream.services.monitor.saving import SaveSchedule, save
from corrfl_stream.services.monitor.stream import Stream
from corrfl_stream.services.replay.steering import order_outage
from corrfl_stream.settings.network import Kafka, Serving
from corrfl_stream.settings.section import LONGEST_MIN

ANSWER_S = 5.0
SAVE_EVERY_S = 5.0
SAVED_ROOMS_A_SECOND = 4
"""At this rate a thousand rooms are saved every 250 s."""
ORDER_TIMEOUT_S = 30


class BoardSaver:
    """Publishes dead letters, and saves the boards now and then and on the way out."""

    def __init__(self, kafka: Kafka, boards: Boards) -> None:
        self._kafka, self._boards = kafka, boards
        self._saved_s, self._schedule = time.monotonic(), SaveSchedule()
        self.connection = clients.connection("The monitor's producer")

    async def run(self, lifecycle: Lifecycle) -> None:
        await self.connection.keep_up(lambda: self._attempt(lifecycle), lifecycle.stopping)

    async def _attempt(self, lifecycle: Lifecycle) -> None:
        async with clients.producer(self._kafka) as producer:
            self.connection.connected()
            while not lifecycle.stopping.is_set():
                await lifecycle.sleep(1)
                await self._write(producer, leaving=lifecycle.stopping.is_set())

    async def _write(self, producer: Any, leaving: bool) -> None:
        # Faust reconnects in silence, so this is how the monitor learns that it is cut off.
        if not await asyncio.wait_for(producer.client.force_metadata_update(), ANSWER_S):
            raise ConnectionError("no broker answers")
        boards = list(self._boards.values())
        for board in boards:
            if letters := [board.letters.popleft() for _ in range(len(board.letters))]:
                await send(producer, to_records(letters, board.partitions, board.partition))
        every_s = max(SAVE_EVERY_S, sum(len(board.ledger.rooms) for board in boards) / SAVED_ROOMS_A_SECOND)
        if leaving or time.monotonic() - self._saved_s > every_s:
            for board in boards:
                if self._schedule.take_due(board) or leaving:
                    await save(board, producer)
            self._saved_s = time.monotonic()


async def _order(kafka: Kafka, room: str, group: str, cut: bool) -> None:
    try:
        async with asyncio.timeout(ORDER_TIMEOUT_S):
            await order_outage(kafka, group, room, LONGEST_MIN if cut else 0)
    except clients.DENIALS as error:
        raise PermissionError(str(clients.denied(error))) from None
    except clients.INTERRUPTIONS:
        raise ConnectionError("Kafka does not answer. Try again when it is back.") from None


def run_monitor(kafka: Kafka, serving: Serving, names: Sequence[str]) -> None:
    """Run the monitor. It answers to `names`, beside `localhost` and any IP address."""
    boards: Boards = {}

    async def work(lifecycle: Lifecycle, partitions: int) -> None:
        boards.clear()
        stream, saver = Stream(kafka, partitions, boards), BoardSaver(kafka, boards)
        lifecycle.checks.append(lambda: stream.following and saver.connection.up)
        await asyncio.gather(stream.run(lifecycle), saver.run(lifecycle))

    routes = Routes(boards, names, partial(_order, kafka))
    serve("monitor", serving, lambda lifecycle: with_topics(kafka, lifecycle, work), routes.table())
