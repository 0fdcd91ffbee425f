"""The bridge's MQTT side: sensors' messages in, and what the roles made of them out. It knows no Kafka."""

import asyncio
import logging
import time
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Protocol

import aiomqtt
import numpy as np

from corrfl_producers.mqtt.gateway import Gateway
from corrfl_producers.mqtt.holds import Holds
from corrfl_producers.mqtt.outputs import Outputs
from corrfl_producers.mqtt.wiring import Wiring
from corrfl_schemas import topics
from corrfl_schemas.blocks import Labels, Readings
from corrfl_schemas.control import RetireOrder, Roster
from corrfl_schemas.data import RoomForecast
from corrfl_schemas.decode import parse
from corrfl_schemas.encode import encode
from corrfl_schemas.errors import InputError
from corrfl_schemas.liveness import DeadLetter
from corrfl_schemas.messages import Message
from corrfl_schemas.outlook import Outlook
from corrfl_schemas.weights import Kind, WeightsRecord
from corrfl_stream.services.bridge.client import client, wait_for_broker
from corrfl_stream.services.bridge.listing import Listing
from corrfl_stream.services.bridge.outbox import Outbox
from corrfl_stream.services.bridge.settings import Mqtt, Sensors
from corrfl_stream.services.lifecycle import Lifecycle
from corrfl_stream.services.reconnect import Connection

log = logging.getLogger(__name__)

TICK_S = 0.1
COMPLAIN_AFTER_MIN = 3
NO_BROKER = "The MQTT broker cannot be reached, so no readings come in and no outlooks go out."
PASSED_ON = (topics.CONTROL, topics.MODELS, topics.ROOM_FORECASTS, topics.OUTLOOK)
"""The topics whose records `pass_on` takes. A roster must come before its models."""


class Receiver(Protocol):
    """The other side."""

    listing: Listing

    def receive(self, messages: Sequence[Message]) -> None:
        """A closed minute of every room, or the orders that a changed list gives."""

    def save_listing(self) -> None:
        """Store `listing`, if it has changed."""


def wiring_of(sensors: Sensors, mqtt: Mqtt, command: str = "bridge") -> Wiring:
    ours = [prefix for prefix in (mqtt.mqtt_prefix, mqtt.discovery_prefix) if prefix]
    if not any(sensors.sensors.values()):
        raise InputError(
            "No sensors are listed. Give --sensors office=zigbee2mqtt/office_air, or run "
            f"`corrfl {command} --scan > building.toml` and then `corrfl {command} --config building.toml`."
        )
    for topic in (topic for room in sensors.sensors.values() for topic in room):
        if any(f"{topic}/".startswith(f"{prefix}/") for prefix in ours):
            raise InputError(
                f"--sensors: {topic} is where corrfl itself publishes. Change --mqtt-prefix or "
                "--discovery-prefix, or list another topic."
            )
    labels = [name.strip() for name in sensors.label.split(",")] if sensors.label else []
    holds = Holds(sensors.hold, sensors.hold_online, sensors.hold_co2)
    return Wiring(sensors.sensors, labels, sensors.channels, holds, ours)


class MqttSide:
    def __init__(
        self, wiring: Wiring, mqtt: Mqtt, receiver: Receiver, clock: Callable[[], float] = time.time
    ) -> None:
        self._mqtt, self._receiver, self._clock = mqtt, receiver, clock
        self.gateway = Gateway(wiring, clock())
        self._outputs = Outputs(mqtt.mqtt_prefix, mqtt.discovery_prefix)
        self._connection = Connection("MQTT", (aiomqtt.MqttError, OSError))
        if orders := receiver.listing.relist(wiring.sensors, self.gateway.minute):
            for order in orders:
                name = f"{order.room}: {order.node}" if order.node else order.room
                log.warning("%s is no longer listed, so it retires", name)
            receiver.receive(orders)
        self._outbox = Outbox(self._outputs, receiver.listing, clock)
        receiver.save_listing()

    @property
    def rooms(self) -> list[str]:
        return list(self.gateway.wiring.sensors)

    @property
    def connected(self) -> bool:
        return self._connection.up

    @property
    def trouble(self) -> str | None:
        """What keeps readings from coming in or outlooks from going out, in words for the page."""
        return None if self.connected else NO_BROKER

    def pass_on(self, topic: str, key: bytes | None, value: bytes) -> None:
        """Publish a record of one of `PASSED_ON`, if it is about one of our rooms."""
        try:
            message = parse(topic, key, value)
        except ValueError:
            return  # The services that need it make the dead letter.
        if getattr(message, "room", None) not in self.gateway.wiring.sensors:
            return
        match message:
            case RoomForecast():
                self._outbox.add_figure(message.room, "forecast", value, message.time)
            case Outlook():
                self._outbox.add_figure(message.room, "outlook", value, message.time)
            case Roster():
                self.gateway.enrol(message)
                self._outbox.add_roster(message, value)
            case WeightsRecord() if message.kind is not Kind.MARK:
                self._outbox.add_model(message, value)

    async def run(self, lifecycle: Lifecycle, timeout_s: float | None = None) -> None:
        """With `timeout_s`, give up on a broker that is not there at the start."""
        lifecycle.checks.append(lambda: self.connected)
        if await lifecycle.unless_stopped(wait_for_broker(self._mqtt, timeout_s)):
            talking = self._connection.keep_up(self._talk, lifecycle.stopping)
            await lifecycle.together(lifecycle.unless_stopped(talking), self._keep_time(lifecycle))

    async def _keep_time(self, lifecycle: Lifecycle) -> None:
        complain_at = self.gateway.minute + COMPLAIN_AFTER_MIN
        while not lifecycle.stopping.is_set():
            await asyncio.sleep(TICK_S)
            self.close_minutes()
            if self.gateway.minute >= complain_at:
                complain_at = self.gateway.minute + 60
                for complaint in self.gateway.complaints():
                    log.warning("%s", complaint)

    def close_minutes(self) -> None:
        for messages in self.gateway.close(self._clock()):
            for message in messages:
                if isinstance(message, DeadLetter):
                    log.warning("dropped on %s: %s", message.topic, message.reason)
                elif isinstance(message, Readings):
                    self._receiver.listing.nodes[message.room].add(message.node)
                elif isinstance(message, RetireOrder):
                    self._receiver.listing.nodes[message.room] -= {message.node}
                elif isinstance(message, Labels) and not np.isnan(message.co2[0]):
                    payload = encode(message)[1][0]
                    self._outbox.add_figure(message.room, "label", payload, int(message.minutes[0]))
            self._receiver.save_listing()
            self._receiver.receive(messages)

    async def _talk(self) -> None:
        status, filters = self._outputs.status, self.gateway.wiring.subscriptions
        # With the same id the broker ends our last session, and sends its will, before this one begins.
        identifier = f"corrfl-{zlib.crc32(' '.join([status, *self.rooms]).encode()):08x}"
        will = aiomqtt.Will(status, "offline", qos=1, retain=True)
        async with client(self._mqtt, identifier=identifier, will=will) as session:
            hearing = asyncio.create_task(self._hear(session))
            try:
                codes = await session.subscribe([(topic, 1) for topic in filters])
                for topic in (topic for topic, code in zip(filters, codes, strict=True) if code != 1):
                    log.warning("the MQTT broker did not grant %s at QoS 1; check its ACLs", topic)
                self._outbox.repeat_retained()
                await session.publish(status, "online", qos=1, retain=True)
                self.gateway.listening(True)
                self._connection.connected()
                hearing.add_done_callback(lambda _: self._outbox.filled.set())
                while await self._outbox.filled.wait() and not hearing.done():
                    if self._outbox.has_retained:
                        self._receiver.save_listing()
                    await self._outbox.publish(session)
                hearing.result()
            finally:
                self.gateway.listening(False)
                hearing.cancel()
                await asyncio.gather(hearing, return_exceptions=True)
                with suppress(aiomqtt.MqttError):
                    await session.publish(status, "offline", qos=1, retain=True, timeout=1)

    async def _hear(self, session: aiomqtt.Client) -> None:
        async for message in session.messages:
            self.close_minutes()
            self.gateway.hear(message.topic.value, message.payload, message.retain)
