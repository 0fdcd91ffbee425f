"""Runs the monitor: the stream that reads, the keeper that writes, and the site."""

import asyncio
import logging
import time
from collections.abc import Sequence
from typing import Any

from corrfl_stream.services.kafka import clients
from corrfl_stream.services.kafka.sink import send, to_records
from corrfl_stream.services.lifecycle import Lifecycle, serve
from corrfl_stream.services.monitor.board import Boards
from corrfl_stream.services.monitor.routes import Site
from corrfl_stream.services.monitor.saving import save
from corrfl_stream.services.monitor.stream import Stream
from corrfl_stream.settings.network import Kafka, Serving

log = logging.getLogger(__name__)

ANSWER_S = 5.0
SAVE_EVERY_S = 5.0
SAVED_ROOMS_A_SECOND = 4
"""So a thousand rooms are saved every 250 s."""


class Keeper:
    """Publishes dead letters, and saves the boards now and then and on the way out."""

    def __init__(self, kafka: Kafka, boards: Boards) -> None:
        self._kafka, self._boards = kafka, boards
        self._saved_s = time.monotonic()
        self.connected = False

    async def run(self, lifecycle: Lifecycle) -> None:
        while not lifecycle.stopping.is_set():
            try:
                async with clients.producer(self._kafka) as producer:
                    self.connected = True
                    while not lifecycle.stopping.is_set():
                        await lifecycle.sleep(1)
                        await self._write(producer, leaving=lifecycle.stopping.is_set())
            except clients.DENIALS as error:
                raise clients.denied(error) from None
            except clients.INTERRUPTIONS as error:
                if self.connected:
                    log.warning("lost the broker, and shows the last reports until it is back: %r", error)
                self.connected = False
                await lifecycle.sleep(1)

    async def _write(self, producer: Any, leaving: bool) -> None:
        # Faust reconnects in silence, so this is how the monitor learns that it is cut off.
        if not await asyncio.wait_for(producer.client.force_metadata_update(), ANSWER_S):
            raise ConnectionError("no broker answers")
        boards = list(self._boards.values())
        for board in boards:
            if letters := [board.letters.popleft() for _ in range(len(board.letters))]:
                await send(producer, to_records(letters, board.partitions, board.partition))
        every_s = max(SAVE_EVERY_S, sum(len(board.rooms) for board in boards) / SAVED_ROOMS_A_SECOND)
        if leaving or time.monotonic() - self._saved_s > every_s:
            for board in boards:
                await save(board, producer)
            self._saved_s = time.monotonic()


def run_monitor(kafka: Kafka, serving: Serving, names: Sequence[str]) -> None:
    """`names` are those that the site answers to, beside `localhost` and any IP address."""
    boards: Boards = {}

    async def main(lifecycle: Lifecycle) -> None:
        stream = Stream(kafka, await clients.prepare_topics(kafka), boards)
        keeper = Keeper(kafka, boards)
        lifecycle.checks.append(lambda: stream.following and keeper.connected)
        await asyncio.gather(stream.run(lifecycle), keeper.run(lifecycle))

    serve("monitor", serving, main, Site(boards, kafka, names).routes())
