"""Runs the relay. It stores only its offsets, so after a crash it repeats a little, which does no harm.

The copies of `corrfl trainer` share the sites through a consumer group, and find new ones by their topics.
"""

import asyncio
import logging
import re
from collections import defaultdict
from contextlib import suppress
from typing import Any

from aiokafka.errors import CommitFailedError, IllegalStateError

from corrfl_schemas import topics
from corrfl_schemas.messages import Message
from corrfl_schemas.upstream import UP_TOPIC, Down, RoomList, down_topic, site_of
from corrfl_stream.learning.recipe import Recipe
from corrfl_stream.services.kafka import clients
from corrfl_stream.services.kafka.sink import send, to_records
from corrfl_stream.services.lifecycle import Lifecycle
from corrfl_stream.services.reconnect import Connection
from corrfl_stream.services.relay.relay import SiteRelay, answers, settings_of
from corrfl_stream.settings.network import Kafka

log = logging.getLogger(__name__)

GROUP = "corrfl-trainer.relay"
DELIVER_S = 5
_READ = f"^({UP_TOPIC}|{re.escape(topics.TO_SITES)}|{re.escape(topics.SHARED_WEIGHTS)})$"


class Relay:
    def __init__(self, kafka: Kafka, recipe: Recipe) -> None:
        self._kafka, self._settings = kafka, settings_of(recipe)
        self._sites: dict[str, SiteRelay] = {}
        # A missing right must not stop the trainer, so a denial is tried again, and named as a fault.
        self._connection = Connection("The relay for sites", clients.INTERRUPTIONS, passes=clients.passes)

    async def run(self, lifecycle: Lifecycle, partitions: int) -> None:
        await lifecycle.unless_stopped(
            self._connection.keep_up(lambda: self._relay(partitions), lifecycle.stopping)
        )

    async def _relay(self, partitions: int) -> None:
        async with (
            clients.producer(self._kafka) as producer,
            clients.group_consumer(
                self._kafka, GROUP, heartbeat_interval_ms=1000, fetch_max_wait_ms=500
            ) as consumer,
        ):
            consumer.subscribe(pattern=_READ)
            while True:
                fetched = await consumer.getmany(timeout_ms=1000, max_records=1000)
                up, down = self._sort(fetched)
                await send(producer, to_records(up, partitions))
                sites = [site for site in down if consumer.partitions_for_topic(down_topic(site))]
                await asyncio.gather(*(_deliver(producer, site, down[site]) for site in sites))
                self._connection.connected()
                if fetched:
                    # In a rebalance, whoever has the partition next reads these again.
                    with suppress(CommitFailedError, IllegalStateError):
                        await consumer.commit({place: some[-1].offset + 1 for place, some in fetched.items()})

    def _sort(self, fetched: dict[Any, list[Any]]) -> tuple[list[Message], dict[str, list[Down]]]:
        """Returns the messages for the trainer, and those for each site."""
        up: list[Message] = []
        down: dict[str, list[Down]] = defaultdict(list)
        for place, records in fetched.items():
            if site := site_of(place.topic):
                relay = self._sites.setdefault(site, SiteRelay(site))
                up += (messages := list(filter(None, map(relay.up, records))))
                if any(isinstance(message, RoomList) for message in messages):
                    down[site].append(self._settings)
            else:
                for site, answer in answers(place.topic, records):
                    down[site].append(answer)
        return up, down


async def _deliver(producer: Any, site: str, messages: list[Down]) -> None:
    """If a site's topic fails, that site misses the messages, and the others are not held up for long."""
    records = [(b"", message.model_dump_json().encode()) for message in messages]
    try:
        async with asyncio.timeout(DELIVER_S):
            await send(producer, {(down_topic(site), 0): records})
    except clients.INTERRUPTIONS as error:
        log.warning("%s was not sent %d messages: %r", site, len(messages), error)
