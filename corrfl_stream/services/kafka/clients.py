"""Kafka clients with safe settings, and the topics that they need.

aiokafka's own defaults lose data: one acknowledgement, automatic commits, a start at the latest offset, and
uncommitted reads.
"""

import asyncio
import logging
import ssl
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import lru_cache
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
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
from corrfl_stream.settings.network import Kafka

log = logging.getLogger(__name__)

BATCH_BYTES = 600_000
TRANSACTION_TIMEOUT_MS = 10_000
"""A writer that dies inside a transaction stalls committed readers for this long."""
INTERRUPTIONS = (KafkaError, OSError)
"""What a lost broker raises. OSError includes TimeoutError."""
DENIALS = (GroupAuthorizationFailedError, TopicAuthorizationFailedError, TransactionalIdAuthorizationFailed)


def denied(error: Exception) -> InputError:
    return InputError(
        f"Kafka denied access: {error}. docs/security.md lists the ACLs that each service needs."
    )


def ssl_context(kafka: Kafka) -> ssl.SSLContext | None:
    """A login always goes over TLS."""
    if not (kafka.tls or kafka.tls_ca_file or kafka.sasl_username):
        return None
    try:
        return ssl.create_default_context(cafile=kafka.tls_ca_file)
    except OSError as error:
        raise InputError(
            f"--tls-ca-file {kafka.tls_ca_file}: {error.strerror}. Give a PEM certificate."
        ) from None


def password(kafka: Kafka) -> str:
    if kafka.sasl_password_file:
        return kafka.sasl_password_file.read_text(encoding="utf-8").rstrip("\r\n")
    if not kafka.sasl_password:
        raise InputError(
            "--sasl-username needs a password: give --sasl-password-file or set CORRFL_SASL_PASSWORD."
        )
    return kafka.sasl_password.get_secret_value()


def _connection(kafka: Kafka) -> dict[str, Any]:
    options: dict[str, Any] = {
        "bootstrap_servers": kafka.bootstrap,
        "client_id": "corrfl",
        "request_timeout_ms": 15_000,
    }
    if context := ssl_context(kafka):
        options |= {"security_protocol": "SSL", "ssl_context": context}
    if kafka.sasl_username:
        options |= {
            "security_protocol": "SASL_SSL",
            "sasl_mechanism": kafka.sasl_mechanism,
            "sasl_plain_username": kafka.sasl_username,
            "sasl_plain_password": password(kafka),
        }
    return options


@asynccontextmanager
async def _started(client: Any, stop: Any) -> AsyncIterator[Any]:
    try:
        await client.start()
        yield client
    finally:
        # A client whose broker is gone would go on trying to flush or to say goodbye.
        # As a task of its own, since it may also end by raising a cancellation that is not ours.
        stopping = asyncio.ensure_future(stop())
        await asyncio.wait([stopping], timeout=3)
        stopping.cancel()
        if inner := getattr(client, "client", None) or getattr(client, "_client", None):
            await inner.close()


def producer(kafka: Kafka, transactional_id: str | None = None) -> Any:
    """Use as `async with`. Starting with a transactional id fences every earlier holder of it."""
    client = AIOKafkaProducer(
        **_connection(kafka),
        acks="all",
        transactional_id=transactional_id,
        transaction_timeout_ms=TRANSACTION_TIMEOUT_MS,
        max_batch_size=BATCH_BYTES,
        retry_backoff_ms=50,
    )
    return _started(client, client.stop)


def consumer(kafka: Kafka, **options: Any) -> Any:
    """Use as `async with`."""
    client = AIOKafkaConsumer(
        **_connection(kafka),
        enable_auto_commit=False,
        auto_offset_reset="earliest",
        isolation_level="read_committed",
        fetch_max_wait_ms=100,
        **options,
    )
    return _started(client, client.stop)


def admin(kafka: Kafka) -> Any:
    """Use as `async with`."""
    client = AIOKafkaAdminClient(**_connection(kafka))
    return _started(client, client.close)


@lru_cache(maxsize=200_000)
def partition_of(room: str, partitions: int) -> int:
    """Where Kafka's own producers put a record whose key is the room."""
    return int(murmur2(room.encode()) & 0x7FFFFFFF) % partitions


async def prepare_topics(kafka: Kafka) -> int:
    """Wait for the broker, create the topics that it lacks, and return their number of partitions."""
    deadline_s = time.monotonic() + kafka.connect_timeout
    while True:
        try:
            async with asyncio.timeout(max(5, kafka.connect_timeout)), admin(kafka) as client:
                if partitions := await _prepare(client, kafka.partitions):
                    return partitions
        except INTERRUPTIONS as error:
            log.debug("no broker yet: %r", error)
        if time.monotonic() > deadline_s:
            secure = (
                "the user name, the password and --tls-ca-file"
                if ssl_context(kafka)
                else "whether it needs --tls"
            )
            raise InputError(
                f"Cannot reach Kafka at {kafka.bootstrap}. Start one with `corrfl broker`, "
                f"or check --bootstrap and {secure}."
            )
        await asyncio.sleep(0.2)


async def _prepare(client: Any, wanted: int) -> int | None:
    described = await client.describe_topics()
    counts = {
        t["topic"]: len(t["partitions"])
        for t in described
        if t["topic"] in topics.CONFIGS and t["partitions"]
    }
    if len(set(counts.values())) > 1:
        listed = ", ".join(f"{topic} has {count}" for topic, count in sorted(counts.items()))
        raise InputError(
            f"All corrfl topics need the same number of partitions, but {listed}. Create them again."
        )
    partitions = next(iter(counts.values()), wanted)
    if counts.keys() == topics.CONFIGS.keys():
        return partitions
    replicas = min(3, len((await client.describe_cluster())["brokers"]))
    missing = [
        NewTopic(t, partitions, replicas, topic_configs=c)
        for t, c in topics.CONFIGS.items()
        if t not in counts
    ]
    for topic, code, *_ in (await client.create_topics(missing)).topic_errors:
        if code and (error := for_code(code)) is not TopicAlreadyExistsError and not error.retriable:
            raise InputError(
                f"Kafka would not create {topic}: {error.message}. docs/security.md lists the ACLs."
            )
    return None
