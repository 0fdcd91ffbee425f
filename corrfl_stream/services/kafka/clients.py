"""Kafka clients with safe settings, and the topics that they need.

aiokafka's own defaults lose data: one acknowledgement, automatic commits, a start at the latest offset, and
uncommitted reads.
"""

import asyncio
import logging
import math
import random
import time
from collections.abc import AsyncIterator, Coroutine, Mapping
from contextlib import asynccontextmanager
from functools import lru_cache
from typing import Any, TypeVar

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
from corrfl_stream.services.kafka.internals import WHOLE_BATCHES, TopicFacts, close, describe, try_connecting
from corrfl_stream.services.kafka.login import check_login, login_options, ssl_context
from corrfl_stream.services.lifecycle import quiet_kafka_logs
from corrfl_stream.services.reconnect import Connection, free_failed_attempts
from corrfl_stream.settings.network import Kafka

log = logging.getLogger(__name__)

BATCH_BYTES = 600_000
FETCH_MS = 100
"""How long the broker may hold a fetch request while it has no records."""
REQUEST_TIMEOUT_MS = 15_000
HEAD_START_S = 0.5
"""Of several bootstrap servers, each has this long to answer before the next is asked too."""
SESSION_TIMEOUT_MS = 6000
"""The least that a broker allows by default. A killed copy's partitions move after this long."""
GROUP_METADATA_MS = 3000
"""How often a member of a consumer group refreshes its metadata.

The group's leader assigns the partitions that its cached metadata lists, and aiokafka does not retry a
refresh that failed. So a member that subscribes while the broker is away assigns none. The next refresh
starts a rebalance, but a consumer without partitions has no reason to refresh, and by default waits five
minutes.
"""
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
"""These errors pass by themselves, as do those that aiokafka calls retriable."""
MOST_REPLICAS = 3
Result = TypeVar("Result")


def denied(error: Exception) -> InputError:
    return InputError(
        f"Kafka denied access: {error}. docs/security.md lists the ACLs that each service needs."
    )


def run_command(work: Coroutine[Any, Any, Result]) -> Result:
    """Do a command's work on Kafka. A missing right ends it with a message."""
    quiet_kafka_logs()
    try:
        return asyncio.run(work)
    except DENIALS as error:
        raise denied(error) from None


def connection(name: str) -> Connection:
    """A connection that is retried until Kafka denies access. `with_topics` explains the denial."""
    return Connection(name, (*INTERRUPTIONS, LastingError), DENIALS, passes=passes)


def passes(error: BaseException) -> bool:
    """Whether an error is one of those that a crash, an election or a rebalance brings."""
    if type(error) is KafkaError and error.__cause__:
        return passes(error.__cause__)
    return isinstance(error, _PASSING) or (isinstance(error, KafkaError) and error.retriable)


async def first_to_answer(kafka: Kafka) -> str:
    """The HOST:PORT that a new client should ask first, or all of --bootstrap if none answers.

    aiokafka tries the servers in turn, and waits its whole timeout for one whose machine has gone silent. A
    recovery starts several clients, so it would nearly always meet that server and time out.
    """
    untried = kafka.bootstrap.split(",")
    if len(untried) == 1:
        return kafka.bootstrap
    random.shuffle(untried)
    asked: set[asyncio.Task[str]] = set()
    try:
        while untried or asked:
            if untried:
                attempt = try_connecting(untried.pop(), REQUEST_TIMEOUT_MS, login_options(kafka))
                asked.add(asyncio.create_task(attempt))
            ended, asked = await asyncio.wait(
                asked, timeout=HEAD_START_S, return_when=asyncio.FIRST_COMPLETED
            )
            if answered := [task.result() for task in ended if not task.exception()]:
                return answered[0]
        return kafka.bootstrap
    finally:
        for task in asked:
            task.cancel()


@asynccontextmanager
async def _started(kind: Any, kafka: Kafka, **options: Any) -> AsyncIterator[Any]:
    common = {"client_id": "corrfl", "request_timeout_ms": REQUEST_TIMEOUT_MS} | login_options(kafka)
    client = kind(bootstrap_servers=await first_to_answer(kafka), **common | options)
    try:
        await client.start()
        yield client
    finally:
        await close(client)


def producer(kafka: Kafka, transactional_id: str | None = None, **options: Any) -> Any:
    """Use as `async with`. Starting with a transactional id fences every earlier holder of it."""
    return _started(
        AIOKafkaProducer,
        kafka,
        acks="all",
        transactional_id=transactional_id,
        transaction_timeout_ms=TRANSACTION_TIMEOUT_MS,
        max_batch_size=BATCH_BYTES,
        retry_backoff_ms=50,
        **options,
    )


def consumer(kafka: Kafka, reset: str = "earliest", **options: Any) -> Any:
    """Use as `async with`."""
    options = {"isolation_level": "read_committed", "fetch_max_wait_ms": FETCH_MS} | options
    return _started(AIOKafkaConsumer, kafka, enable_auto_commit=False, auto_offset_reset=reset, **options)


def group_consumer(kafka: Kafka, group: str, **options: Any) -> Any:
    """A member of a consumer group. Use as `async with`."""
    timing = {"session_timeout_ms": SESSION_TIMEOUT_MS, "metadata_max_age_ms": GROUP_METADATA_MS}
    return consumer(kafka, "earliest", group_id=group, **timing, **options)


def batch_consumer(kafka: Kafka) -> Any:
    """A consumer whose `getmany` gives a list of records in place of each record. Use as `async with`.

    Each record has a key, a value, an offset and a timestamp. It raises if its position has been deleted.
    """
    return consumer(kafka, reset="none", key_deserializer=WHOLE_BATCHES)


def admin(kafka: Kafka) -> Any:
    """Use as `async with`."""
    return _started(AIOKafkaAdminClient, kafka)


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
    """Wait for the broker and create missing topics. If `patient`, only --connect-timeout ends the wait."""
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
    """Create the missing topics with as many partitions as the others, or `wanted` if there are none."""
    partitions = max((topic.partitions for topic in facts.values()), default=wanted)
    await create(client, {t: config for t, config in topics.CONFIGS.items() if t not in facts}, partitions)


async def create(
    client: Any, configs: Mapping[str, dict[str, str]], partitions: int, command: str = "corrfl topics"
) -> None:
    """Create the topics. If Kafka refuses, the user is told to run `command`."""
    replicas = await _replicas(client, next(iter(configs), topics.CONTROL))
    # Two of three replicas must acknowledge a record, so that any one broker may be lost.
    in_sync = {"min.insync.replicas": "2"} if replicas == MOST_REPLICAS else {}

    async def attempt(wanted: Mapping[str, dict[str, str]]) -> dict[str, str]:
        """Returns the reason for each topic that Kafka refused."""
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
    """The most replicas that Kafka allows a new topic, up to three. It counts brokers that are down, too."""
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
