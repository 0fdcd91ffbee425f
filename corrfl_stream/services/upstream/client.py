"""A site's Kafka client, which sends what waits in its mailbox, and puts the answers there.

Whatever fails here, the site goes on, and its page says why. Only this file imports aiokafka.
"""

import asyncio
from collections.abc import Callable
from typing import Any

from aiokafka import TopicPartition

from corrfl_schemas.errors import InputError
from corrfl_schemas.limits import MAX_SITE_ROOMS
from corrfl_schemas.upstream import down_topic, up_topic
from corrfl_stream.services.bridge.client import is_loopback
from corrfl_stream.services.kafka import clients
from corrfl_stream.services.kafka.internals import hosts_of
from corrfl_stream.services.kafka.login import check_login, login_options
from corrfl_stream.services.kafka.sink import send
from corrfl_stream.services.lifecycle import Lifecycle
from corrfl_stream.services.reconnect import Connection
from corrfl_stream.services.upstream.mailbox import Mailbox
from corrfl_stream.settings.network import Kafka, Login
from corrfl_stream.settings.site import Upstream, check_site_name

CONNECT_S = 45
LONGEST_RETRY_S = 30
POLL_MS = 230_000
"""How long the broker may hold a fetch request. Some load balancers drop a connection idle for 240 s."""
METADATA_MS = 3_600_000


def kafka_of(upstream: Upstream, rooms: int) -> Kafka:
    """The Kafka that these settings name. Settings that can never work raise, before any connection."""
    login = {name: getattr(upstream, name) for name in Login.model_fields}
    kafka = Kafka.model_validate({"bootstrap": upstream.upstream} | login)
    login_options(kafka)
    remote = [host for host in hosts_of(kafka.bootstrap) if not is_loopback(host)]
    if remote and not (kafka.sasl_username or kafka.tls_cert_file or upstream.upstream_in_clear):
        raise InputError(
            f"The site would speak to {remote[0]} without a login. Add --sasl-username or --tls-cert-file, "
            "which turn on TLS, or on a network that you trust --upstream-in-clear."
        )
    if not upstream.site and kafka.sasl_username:
        try:
            check_site_name(kafka.sasl_username)
        except ValueError as error:
            raise InputError(f"The user name cannot be the site's, as {error}. Add --site.") from None
    elif not upstream.site and kafka.tls_cert_file:
        raise InputError("With a certificate, give the site's name upstream: add --site.")
    if rooms > MAX_SITE_ROOMS:
        raise InputError(
            f"With --upstream a site has at most {MAX_SITE_ROOMS} rooms, and {rooms} are listed."
        )
    return kafka


class UpstreamClient:
    def __init__(self, kafka: Kafka, mailbox: Mailbox, opened: Callable[[], None]) -> None:
        self._kafka, self._mailbox, self._opened = kafka, mailbox, opened
        self._connection = Connection("The link upstream", (Exception,), longest_retry_s=LONGEST_RETRY_S)

    async def run(self, lifecycle: Lifecycle) -> None:
        await lifecycle.unless_stopped(self._connection.keep_up(self._attempt, lifecycle.stopping))

    async def _attempt(self) -> None:
        unreachable = f"Kafka upstream, at {self._kafka.bootstrap}, cannot be reached."
        try:
            await self._talk()
        except Exception as error:
            self._mailbox.close(self._mailbox.failure or unreachable)
            refusal = await self._refusal(error)
            self._mailbox.failure = str(refusal or unreachable)
            raise refusal or error from None

    async def _refusal(self, error: Exception) -> InputError | None:
        """The cause, if it is one that somebody must fix, such as a wrong password. None if it may pass."""
        if isinstance(error, InputError):
            return error
        if isinstance(error, clients.DENIALS):
            return clients.denied(error)
        try:
            await check_login(self._kafka)
        except InputError as refusal:
            return refusal
        return None

    async def _talk(self) -> None:
        site, kafka = self._mailbox.site, self._kafka
        place = TopicPartition(down_topic(site), 0)
        slow = {
            "fetch_max_wait_ms": POLL_MS,
            "request_timeout_ms": POLL_MS + 15_000,
            "consumer_timeout_ms": POLL_MS,
            "retry_backoff_ms": 1000,
        }
        async with asyncio.timeout(CONNECT_S) as connecting:
            await clients.prepare_site(kafka, site)
            async with (
                clients.producer(kafka, compression_type="gzip", metadata_max_age_ms=METADATA_MS) as producer,
                clients.consumer(kafka, "latest", metadata_max_age_ms=METADATA_MS, **slow) as consumer,
            ):
                consumer.assign([place])
                # The position is fixed before anything is sent, so that no answer is missed.
                await consumer.position(place)
                connecting.reschedule(None)
                filled = asyncio.Event()
                self._mailbox.open(filled.set)
                self._opened()
                directions = Lifecycle()
                await directions.together(
                    directions.unless_stopped(self._send(producer, filled)),
                    directions.unless_stopped(self._receive(consumer)),
                )

    async def _send(self, producer: Any, filled: asyncio.Event) -> None:
        while await filled.wait():
            filled.clear()
            records = [(b"", value) for value in self._mailbox.send()]
            await send(producer, {(up_topic(self._mailbox.site), 0): records})
            self._connection.connected()

    async def _receive(self, consumer: Any) -> None:
        async for record in consumer:
            self._mailbox.deliver(record.value or b"")
