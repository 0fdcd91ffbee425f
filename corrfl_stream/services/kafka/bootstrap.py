"""Which of several brokers a new client should ask first.

aiokafka tries them in turn, and waits its whole timeout for one whose machine has gone silent. A recovery
starts several clients, so it would mostly meet that broker, and time out.
"""

import asyncio
import random

from aiokafka.conn import AIOKafkaConnection, collect_hosts

from corrfl_stream.services.kafka.login import login_options
from corrfl_stream.settings.network import Kafka

HEAD_START_S = 0.5
"""Each has this long to answer before the next is asked too."""
ANSWER_MS = 15_000


async def first_to_answer(kafka: Kafka) -> str:
    """HOST:PORT. If there is only one, or none answers, it is all that --bootstrap has."""
    untried = kafka.bootstrap.split(",")
    if len(untried) == 1:
        return kafka.bootstrap
    random.shuffle(untried)
    asked: set[asyncio.Task[str]] = set()
    try:
        while untried or asked:
            if untried:
                asked.add(asyncio.create_task(_greet(untried.pop(), kafka)))
            ended, asked = await asyncio.wait(
                asked, timeout=HEAD_START_S, return_when=asyncio.FIRST_COMPLETED
            )
            if answered := [task.result() for task in ended if not task.exception()]:
                return answered[0]
        return kafka.bootstrap
    finally:
        for task in asked:
            task.cancel()


async def _greet(server: str, kafka: Kafka) -> str:
    ((host, port, _),) = collect_hosts(server)
    connection = AIOKafkaConnection(host, port, request_timeout_ms=ANSWER_MS, **login_options(kafka))
    try:
        await connection.connect()
    finally:
        connection.close()
    return server
