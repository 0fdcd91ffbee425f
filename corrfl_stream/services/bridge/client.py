"""The connection to the MQTT broker."""

import asyncio
import logging
import ssl
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

import aiomqtt

from corrfl_schemas.errors import InputError
from corrfl_stream.services.bridge.settings import Mqtt
from corrfl_stream.services.reconnect import free_failed_attempts
from corrfl_stream.settings.section import read_secret

log = logging.getLogger(__name__)

MOST_QUEUED = 100_000
KEEP_ALIVE_S = 20
ACKNOWLEDGED_S = 30

# aiomqtt warns whenever ten calls are in flight, which is normal here. It raises real faults.
_quiet = logging.getLogger("aiomqtt")
_quiet.addFilter(lambda record: "pending publish" not in record.getMessage())


class Session(aiomqtt.Client):
    """A client that tells why the broker refused a message, which aiomqtt does not pass on."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.gives_reasons = options.get("protocol") is aiomqtt.ProtocolVersion.V5
        self._one_at_a_time, self._refusal = asyncio.Lock(), ""

    def _on_publish(self, client: Any, userdata: Any, mid: int, reason_code: Any, properties: Any) -> None:
        if reason_code.is_failure:
            self._refusal = str(reason_code).lower()
        super()._on_publish(client, userdata, mid, reason_code, properties)

    async def publish_checked(self, topic: str, payload: bytes, **options: Any) -> str | None:
        """Publish at QoS 1, and return the reason if the broker refuses. Use no other call for QoS 1."""
        async with self._one_at_a_time:
            self._refusal = ""
            await self.publish(topic, payload, qos=1, timeout=ACKNOWLEDGED_S, **options)
            return self._refusal or None


def address_of(mqtt: Mqtt) -> tuple[str, int, bool]:
    """The host, the port, and whether to use TLS."""
    try:
        address = urlsplit(mqtt.mqtt if "://" in mqtt.mqtt else f"mqtt://{mqtt.mqtt}")
        if address.scheme not in ("mqtt", "mqtts") or not address.hostname or "@" in address.netloc:
            raise ValueError
        port = address.port
    except ValueError:
        raise InputError("--mqtt: write HOST or HOST:PORT, and give a user with --mqtt-username.") from None
    secure = mqtt.mqtt_tls or bool(mqtt.mqtt_ca_file) or address.scheme == "mqtts"
    return address.hostname, port or (8883 if secure else 1883), secure


def is_loopback(host: str) -> bool:
    """Only the spelling counts, since what another name resolves to may change."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def client(mqtt: Mqtt, **options: Any) -> Session:
    """A session that connects when it is entered with `async with`."""
    host, port, secure = address_of(mqtt)
    try:
        context = ssl.create_default_context(cafile=mqtt.mqtt_ca_file) if secure else None
    except OSError as error:
        raise InputError(f"--mqtt-ca-file {mqtt.mqtt_ca_file}: {error.strerror}. Give a PEM file.") from None
    password = read_secret(mqtt.mqtt_password_file, mqtt.mqtt_password)
    if password and not mqtt.mqtt_username:
        raise InputError("An MQTT password needs a user too: add --mqtt-username.")
    if password and not (secure or is_loopback(host) or mqtt.mqtt_password_in_clear):
        raise InputError(
            f"The MQTT password would go to {host} in the clear. Add --mqtt-tls or --mqtt-ca-file, or on a "
            "network that you trust --mqtt-password-in-clear."
        )
    return Session(
        host,
        port,
        username=mqtt.mqtt_username,
        password=password,
        tls_context=context,
        keepalive=KEEP_ALIVE_S,
        max_queued_incoming_messages=MOST_QUEUED,
        logger=_quiet,
        **options,
    )


@asynccontextmanager
async def connect(mqtt: Mqtt, **options: Any) -> AsyncIterator[Session]:
    """A session in MQTT 5, or in 3.1.1 if the broker is there and does not take that."""
    async with AsyncExitStack() as stack:
        try:
            session = await stack.enter_async_context(
                client(mqtt, protocol=aiomqtt.ProtocolVersion.V5, **options)
            )
        except aiomqtt.MqttError as error:
            if isinstance(error.__context__, OSError) and not isinstance(error.__context__, TimeoutError):
                raise
            session = await stack.enter_async_context(client(mqtt, **options))
        yield session


def unreachable(mqtt: Mqtt, error: aiomqtt.MqttError) -> InputError:
    if isinstance(error, aiomqtt.MqttCodeError):
        cure = "Check --mqtt-username, and --mqtt-password-file or CORRFL_MQTT_PASSWORD"
    else:
        cure = "Check --mqtt, and whether it needs --mqtt-tls or --mqtt-ca-file"
    return InputError(f"Cannot use the MQTT broker at {mqtt.mqtt}: {str(error).rstrip('.')}. {cure}.")


async def wait_for_broker(mqtt: Mqtt, timeout_s: float | None) -> None:
    """Raises if the broker refuses us, or if it is still not there after `timeout_s`."""
    began_s, say_at_s = time.monotonic(), 2.0
    while True:
        try:
            async with client(mqtt):
                return
        except aiomqtt.MqttError as error:
            waited_s = time.monotonic() - began_s
            refused = isinstance(error, aiomqtt.MqttCodeError) or isinstance(error.__context__, ssl.SSLError)
            if refused or (timeout_s and waited_s > timeout_s):
                raise unreachable(mqtt, error) from None
            if waited_s > say_at_s:
                log.warning("Waiting for the MQTT broker. %s", unreachable(mqtt, error))
                say_at_s += 60
        free_failed_attempts()
        await asyncio.sleep(0.5)


async def listen(mqtt: Mqtt, hear: Callable[[aiomqtt.Message], None]) -> None:
    """Give `hear` every message but our own, until cancelled. Only the first connection may fail."""
    has_connected = False
    while True:
        try:
            async with client(mqtt) as connection:
                await connection.subscribe("#")
                has_connected = True
                async for message in connection.messages:
                    if not message.topic.value.startswith(f"{mqtt.mqtt_prefix}/"):
                        hear(message)
        except aiomqtt.MqttError as error:
            if not has_connected:
                raise unreachable(mqtt, error) from None
        free_failed_attempts()
        await asyncio.sleep(1)


async def until_one_ends(*works: Coroutine[Any, Any, object]) -> None:
    """Run them side by side, and raise the error of the first to end."""
    tasks = [asyncio.create_task(work) for work in works]
    try:
        ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        # Before Python 3.12, aiomqtt loses a cancellation that comes just as the broker answers.
        while running := [task for task in tasks if task.cancel()]:
            await asyncio.wait(running, timeout=0.1)
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in (task for task in tasks if task in ended):
        task.result()
