"""Kafka clients with safe settings, and the topics that they need.

aiokafka's own defaults lose data: one acknowledgement, automatic commits, a start at the latest offset, and
uncommitted reads.
"""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import lru_cache
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, errors
from aiokafka.admin import AIOKafkaAdminClient, NewPartitions, NewTopic
from aiokafka.errors import (
    GroupAuthorizationFailedError,
    KafkaError,
    TopicAlreadyExistsError,
    TopicAuthorizationFailedError,
    TransactionalIdAuthorizationFailed,
    for_code,
)
from aiokafka.partitioner import murmur2

from corrfl_schemas import topics
from corrfl_schemas.errors import InputError
from corrfl_schemas.upstream import down_topic, up_topic
from corrfl_stream.services.faults import LastingError
from corrfl_stream.services.kafka.bootstrap import first_to_answer
from corrfl_stream.services.kafka.fetching import WHOLE
from corrfl_stream.services.kafka.login import check_login, login_options, ssl_context
from corrfl_stream.services.kafka.metadata import TopicFacts, describe
from corrfl_stream.services.reconnect import Connection, free_failed_attempts
from corrfl_stream.settings.network import Kafka

log = logging.getLogger(__name__)

BATCH_BYTES = 600_000
FETCH_MS = 100
"""How long the broker may hold a request for records."""
COMMAND_PATIENCE_S = 10
TRANSACTION_TIMEOUT_MS = 10_000
"""A writer that dies inside a transaction stalls committed readers for this long."""
INTERRUPTIONS = (KafkaError, OSError)
"""What a lost broker raises. OSError includes TimeoutError."""
DENIALS = (GroupAuthorizationFailedError, TopicAuthorizationFailedError, TransactionalIdAuthorizationFailed)
_PASSING = (
    OSError,
    errors.KafkaTimeoutError,
    errors.KafkaUnavailableError,
    errors.OffsetOutOfRangeError,
    # A transaction timed out, or a rebalance gave the work to another copy.
    errors.ProducerFenced,
    errors.InvalidProducerEpoch,
    errors.InvalidProducerIdMapping,
    errors.InvalidTxnState,
    errors.CommitFailedError,
)
"""Beside those that aiokafka calls retriable."""
MOST_REPLICAS = 3


def denied(error: Exception) -> InputError:
    return InputError(
        f"Kafka denied access: {error}. docs/security.md lists the ACLs that each service needs."
    )


def connection(name: str) -> Connection:
    """For work that `with_topics` runs, which explains a denial."""
    return Connection(name, (*INTERRUPTIONS, LastingError), DENIALS, passes=passes)


def passes(error: BaseException) -> bool:
    """Whether an error is one of those that a crash, an election or a rebalance brings."""
    if type(error) is KafkaError and error.__cause__:
        return passes(error.__cause__)
    return isinstance(error, _PASSING) or (isinstance(error, KafkaError) and error.retriable)


def _options(kafka: Kafka) -> dict[str, Any]:
    common = {"bootstrap_servers": kafka.bootstrap, "client_id": "corrfl", "request_timeout_ms": 15_000}
    return common | login_options(kafka)


@asynccontextmanager
async def _started(kafka: Kafka, client: Any, stop: Any) -> AsyncIterator[Any]:
    inner = getattr(client, "client", None) or client._client
    try:
        inner._bootstrap_servers = await first_to_answer(kafka)
        await client.start()
        yield client
    finally:
        # A client whose broker is gone would go on trying to flush or to say goodbye, and so would TLS.
        # Each is a task of its own, since it may also end by raising a cancellation that is not ours.
        for end in (stop, inner.close):
            ending = asyncio.ensure_future(end())
            await asyncio.wait([ending], timeout=3)
            ending.cancel()
            _end_sending(client)


def _end_sending(client: Any) -> None:
    """A producer that could not flush would go on connecting and sending, though it has been stopped."""
    if (sender := getattr(client, "_sender", None)) and sender.sender_task and not sender.sender_task.done():
        for task in asyncio.all_tasks():
            frame = getattr(task.get_coro(), "cr_frame", None)
            owner = frame and frame.f_locals.get("self")
            if owner is sender or owner is client._message_accumulator:
                task.cancel()


def producer(kafka: Kafka, transactional_id: str | None = None, **options: Any) -> Any:
    """Use as `async with`. Starting with a transactional id fences every earlier holder of it."""
    client = AIOKafkaProducer(
        **_options(kafka),
        acks="all",
        transactional_id=transactional_id,
        transaction_timeout_ms=TRANSACTION_TIMEOUT_MS,
        max_batch_size=BATCH_BYTES,
        retry_backoff_ms=50,
        **options,
    )
    return _started(kafka, client, client.stop)


def consumer(kafka: Kafka, reset: str = "earliest", **options: Any) -> Any:
    """Use as `async with`."""
    client = AIOKafkaConsumer(
        enable_auto_commit=False,
        auto_offset_reset=reset,
        **_options(kafka) | {"isolation_level": "read_committed", "fetch_max_wait_ms": FETCH_MS} | options,
    )
    return _started(kafka, client, client.stop)


def batch_consumer(kafka: Kafka) -> Any:
    """Use as `async with`. Where `getmany` would give a record, it gives a list of them.

    They have a key, a value, an offset and a timestamp. It raises if its position has been deleted.
    """
    return consumer(kafka, reset="none", key_deserializer=WHOLE)


def admin(kafka: Kafka) -> Any:
    """Use as `async with`."""
    client = AIOKafkaAdminClient(**_options(kafka))
    return _started(kafka, client, client.close)


@lru_cache(maxsize=200_000)
def partition_of(room: str, partitions: int) -> int:
    """Where Kafka's own producers put a record whose key is the room."""
    return int(murmur2(room.encode()) & 0x7FFFFFFF) % partitions


async def prepare_topics(kafka: Kafka, patient: bool = False) -> int:
    """Wait for the broker, create the topics that it lacks, and return their number of partitions."""
    facts = await reach_topics(kafka, patient)
    if trouble := unevenness(facts, kafka):
        raise InputError(trouble)
    return facts[topics.CONTROL].partitions


async def reach_topics(kafka: Kafka, patient: bool = False) -> dict[str, TopicFacts]:
    """A service is patient: unless --connect-timeout is set, it waits for as long as it takes."""
    timeout_s = kafka.connect_timeout or (math.inf if patient else COMMAND_PATIENCE_S)
    secure = "the TLS and login settings" if ssl_context(kafka) else "whether it needs --tls"
    cure = f"Start one with `corrfl broker`, or check --bootstrap and {secure}."
    began_s, say_at_s = time.monotonic(), 2.0
    while True:
        try:
            async with asyncio.timeout(min(max(5, timeout_s), 60)), admin(kafka) as client:
                facts = await describe(client, topics.CONFIGS)
                if facts.keys() == topics.CONFIGS.keys():
                    return facts
                await create_missing(client, facts, kafka.partitions)
        except INTERRUPTIONS:
            await check_login(kafka)
            if patient and say_at_s < time.monotonic() - began_s < timeout_s:
                log.warning("Waiting for Kafka at %s. %s", kafka.bootstrap, cure)
                say_at_s += 60
        if time.monotonic() - began_s > timeout_s:
            raise InputError(f"Cannot reach Kafka at {kafka.bootstrap}. {cure}")
        free_failed_attempts()
        await asyncio.sleep(0.2)


def unevenness(facts: Mapping[str, TopicFacts], kafka: Kafka) -> str | None:
    """What to tell the user, if the topics differ in their partitions."""
    fewest, *_, most = sorted(facts, key=lambda topic: facts[topic].partitions)
    if facts[fewest].partitions == facts[most].partitions:
        return None
    return (
        f"All corrfl topics need the same number of partitions, but {most} has {facts[most].partitions} and "
        f"{fewest} has {facts[fewest].partitions}. Run `{kafka.command('topics')}` to add the rest. The "
        "services then move the rooms, and keep what was learned."
    )


async def create_missing(client: Any, facts: Mapping[str, TopicFacts], wanted: int) -> None:
    """With as many partitions as the others, or if there are none with `wanted`."""
    partitions = max((topic.partitions for topic in facts.values()), default=wanted)
    await create(client, {t: config for t, config in topics.CONFIGS.items() if t not in facts}, partitions)


async def create(
    client: Any, configs: Mapping[str, dict[str, str]], partitions: int, command: str = "corrfl topics"
) -> None:
    """`command` is what the user is told to run, if Kafka refuses."""
    replicas = await _replicas(client, next(iter(configs), topics.CONTROL))
    # Of three copies two must have a record before it counts, so that any one broker may be lost.
    in_sync = {"min.insync.replicas": "2"} if replicas == MOST_REPLICAS else {}

    async def attempt(wanted: Mapping[str, dict[str, str]]) -> dict[str, str]:
        """Returns why each that was refused was."""
        new = [
            NewTopic(topic, partitions, replicas, topic_configs=c | in_sync) for topic, c in wanted.items()
        ]
        return {
            topic: next(iter(words), None) or error.message
            for topic, code, *words in (await client.create_topics(new)).topic_errors
            if code and (error := for_code(code)) is not TopicAlreadyExistsError and not error.retriable
        }

    if refused := await attempt(configs):
        # Hosted clusters set limits on segments, which only decide how soon old records leave the disk.
        refused = await attempt(
            {t: {k: v for k, v in configs[t].items() if not k.startswith("segment.")} for t in refused}
        )
    for topic, reason in refused.items():
        raise InputError(
            f"Kafka would not create {topic}: {reason.rstrip('.')}. "
            f"Run `{command}` as a user who may; docs/security.md lists the ACLs."
        )


async def _replicas(client: Any, topic: str) -> int:
    """As many as Kafka would allow a new topic, up to three. It counts brokers that are down for now, too."""
    live = min(MOST_REPLICAS, len((await client.describe_cluster())["brokers"]))
    for replicas in range(MOST_REPLICAS, live, -1):
        answer = await client.create_topics([NewTopic(topic, 1, replicas)], validate_only=True)
        if not any(code for _, code, *_ in answer.topic_errors):
            return replicas
    return live


async def prepare_site(kafka: Kafka, site: str) -> None:
    """Create those of a site's two topics that are missing."""
    configs = {up_topic(site): topics.SITE_UP, down_topic(site): topics.SITE_DOWN}
    async with admin(kafka) as client:
        facts = await describe(client, configs)
        if missing := {topic: config for topic, config in configs.items() if topic not in facts}:
            await create(client, missing, 1, f"corrfl topics --site {site}")


async def even_out(kafka: Kafka) -> int:
    """Add partitions until every topic has the same number, and return it. Kafka cannot remove any."""
    facts = await reach_topics(kafka)
    most = max(kafka.partitions, *(topic.partitions for topic in facts.values()))
    if short := {name: NewPartitions(most) for name, topic in facts.items() if topic.partitions < most}:
        try:
            async with admin(kafka) as client:
                await client.create_partitions(short)
        except DENIALS as error:
            raise denied(error) from None
        except INTERRUPTIONS as error:
            raise InputError(f"Kafka would not add partitions: {error!r}. Run this again.") from None
    return most
