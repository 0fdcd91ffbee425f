"""The bridge: MQTT readings into Kafka, and forecasts, labels and models back out.

Its four tasks share only memory, so that losing one broker never stops the work on the other.
"""

import asyncio
import logging
import time
import zlib
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import aiomqtt
import numpy as np
from aiokafka import TopicPartition

from corrfl_producers.mqtt.device import Holds
from corrfl_producers.mqtt.gateway import Gateway, Wiring
from corrfl_producers.mqtt.outputs import Outputs
from corrfl_schemas import topics
from corrfl_schemas.blocks import Labels
from corrfl_schemas.control import Roster
from corrfl_schemas.data import RoomForecast
from corrfl_schemas.decode import parse
from corrfl_schemas.encode import encode
from corrfl_schemas.errors import InputError
from corrfl_schemas.liveness import DeadLetter
from corrfl_schemas.weights import Kind, WeightsRecord
from corrfl_stream.services.bridge import client as bridge_client
from corrfl_stream.services.bridge.settings import Mqtt, Sensors
from corrfl_stream.services.kafka import clients
from corrfl_stream.services.kafka.sink import Outgoing, send, to_records
from corrfl_stream.services.kafka.tail import Tail
from corrfl_stream.services.lifecycle import Lifecycle
from corrfl_stream.settings.network import Kafka

log = logging.getLogger(__name__)

TICK_S = 0.1
RETRY_S = 1.0
DRAIN_S = 5.0
FRESH_S = 240
"""A forecast or label that is older by the bridge's clock is not published."""
COMPLAIN_AFTER_MIN = 3


def wiring_of(sensors: Sensors, mqtt: Mqtt) -> Wiring:
    ours = [prefix for prefix in (mqtt.mqtt_prefix, mqtt.discovery_prefix) if prefix]
    if not any(sensors.sensors.values()):
        raise InputError(
            "No sensors are listed. Give --sensors office=zigbee2mqtt/office_air, or run "
            "`corrfl bridge --scan > bridge.toml` and then `corrfl bridge --config bridge.toml`."
        )
    for topic in (topic for room in sensors.sensors.values() for topic in room):
        if any(f"{topic}/".startswith(f"{prefix}/") for prefix in ours):
            raise InputError(
                f"--sensors: {topic} is where the bridge itself publishes. Change --mqtt-prefix or "
                "--discovery-prefix, or list another topic."
            )
    labels = [name.strip() for name in sensors.label.split(",")] if sensors.label else []
    holds = Holds(sensors.hold, sensors.hold_online, sensors.hold_co2)
    return Wiring(sensors.sensors, labels, sensors.channels, holds, ours)


class Backlog:
    """The closed minutes that Kafka has not acknowledged, oldest first."""

    def __init__(self, most_records: int) -> None:
        self.minutes: deque[Outgoing] = deque()
        self._room_left = most_records

    def add(self, outgoing: Outgoing) -> None:
        self.minutes.append(outgoing)
        self._room_left -= sum(map(len, outgoing.values()))
        while self._room_left < 0 and len(self.minutes) > 1:
            self.remove(self.minutes[0])
            log.error("the buffer is full, so its oldest minute is lost; bring Kafka back, or raise --buffer")

    def remove(self, outgoing: Outgoing) -> None:
        if self.minutes and self.minutes[0] is outgoing:
            self._room_left += sum(map(len, self.minutes.popleft().values()))


class Bridge:
    def __init__(
        self, sensors: Sensors, mqtt: Mqtt, kafka: Kafka, clock: Callable[[], float] = time.time
    ) -> None:
        self.mqtt, self.kafka, self.clock = mqtt, kafka, clock
        self.gateway = Gateway(wiring_of(sensors, mqtt), clock())
        self.outputs = Outputs(mqtt.mqtt_prefix, mqtt.discovery_prefix)
        self.backlog = Backlog(sensors.buffer)
        self.heard = 0
        """MQTT messages so far."""
        self._retained = {t: m for room in sensors.sensors for t, m in self.outputs.discovery(room).items()}
        self._outbox: dict[str, tuple[bytes, int | None]] = {}
        """By topic, the newest payload, and its minute unless it is retained."""
        self._up: dict[str, bool] = {}

    async def run(self, lifecycle: Lifecycle) -> None:
        try:
            async with bridge_client.client(self.mqtt):
                pass
        except aiomqtt.MqttError as error:
            raise bridge_client.unreachable(self.mqtt, error) from None
        self._partitions = await clients.prepare_topics(self.kafka)
        links = {"MQTT": self._talk, "Kafka's producer": self._send, "Kafka's consumer": self._follow}
        lifecycle.checks.append(lambda: all(self._up.get(name) for name in links))
        tasks = [asyncio.create_task(self._keep_up(name, link)) for name, link in links.items()]
        try:
            complain_at, deadline_s = self.gateway.minute + COMPLAIN_AFTER_MIN, None
            while deadline_s is None or (self.backlog.minutes and time.monotonic() < deadline_s):
                for ended in (await asyncio.wait(tasks, timeout=TICK_S))[0]:
                    ended.result()
                self._close_minutes()
                if self.gateway.minute >= complain_at:
                    complain_at = self.gateway.minute + 60
                    for complaint in self.gateway.complaints():
                        log.warning("%s", complaint)
                if lifecycle.stopping.is_set() and deadline_s is None:
                    deadline_s = time.monotonic() + DRAIN_S
            if self.backlog.minutes:
                log.error("stopping with %d minutes that Kafka never took", len(self.backlog.minutes))
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _keep_up(self, name: str, link: Callable[[Callable[[], None]], Awaitable[None]]) -> None:
        def connected() -> None:
            self._up[name] = True
            log.info("%s is connected", name)

        while True:
            try:
                await link(connected)
            except clients.DENIALS as error:
                raise clients.denied(error) from None
            except (*clients.INTERRUPTIONS, aiomqtt.MqttError) as error:
                if self._up.get(name, True):
                    log.warning("%s is cut off, and will try again: %r", name, error)
                self._up[name] = False
                await asyncio.sleep(RETRY_S)

    def _close_minutes(self) -> None:
        for messages in self.gateway.close(self.clock()):
            self.backlog.add(to_records(messages, self._partitions))
            for message in messages:
                if isinstance(message, DeadLetter):
                    log.warning("refused a message on %s: %s", message.topic, message.reason)
                elif isinstance(message, Labels) and not np.isnan(message.co2[0]):
                    topic = self.outputs.of(message.room, "label")
                    self._outbox[topic] = encode(message)[1][0], int(message.minutes[0])

    async def _send(self, connected: Callable[[], None]) -> None:
        async with clients.producer(self.kafka) as producer:
            connected()
            while True:
                # A minute at a time, or a worker could close minutes whose labels are still on their way.
                while self.backlog.minutes:
                    await send(producer, oldest := self.backlog.minutes[0])
                    self.backlog.remove(oldest)
                await asyncio.sleep(TICK_S)

    async def _follow(self, connected: Callable[[], None]) -> None:
        homes = {clients.partition_of(room, self._partitions) for room in self.gateway.sites}
        names = (topics.CONTROL, topics.MODELS, topics.ROOM_FORECASTS)
        places = [TopicPartition(name, home) for name in names for home in homes]
        async with clients.consumer(self.kafka) as consumer:
            reader = Tail(consumer, places)
            await consumer.seek_to_end(*(place for place in places if place.topic == topics.ROOM_FORECASTS))
            # Only the newest under each key: an old model must not replace a retained one, even briefly.
            newest = {(topic, r.key): r async for topic, records in reader.rest() for r in records}
            for (topic, _), record in newest.items():
                self._pass_on(topic, record)
            connected()
            while True:
                for topic, records in await reader.some(1000):
                    for record in records:
                        self._pass_on(topic, record)

    def _pass_on(self, source: str, record: Any) -> None:
        try:
            message = parse(source, record.key, record.value)
        except ValueError:
            return  # The services that need it make the dead letter.
        if getattr(message, "room", None) not in self.gateway.sites:
            return
        if isinstance(message, RoomForecast):
            self._outbox[self.outputs.of(message.room, "forecast")] = record.value, message.time
            return
        if isinstance(message, Roster):
            self.gateway.enrol(message)
            topic = self.outputs.of(message.room, "roster")
        elif isinstance(message, WeightsRecord) and message.kind is not Kind.MARK:
            topic = self.outputs.model(message)
        else:
            return
        self._retained[topic], self._outbox[topic] = record.value, (record.value, None)

    async def _talk(self, connected: Callable[[], None]) -> None:
        status, filters = self.outputs.status, self.gateway.wiring.subscriptions
        # With the same id the broker ends our last session, and sends its will, before this one begins.
        identifier = f"corrfl-{zlib.crc32(' '.join([status, *self.gateway.sites]).encode()):08x}"
        will = aiomqtt.Will(status, "offline", qos=1, retain=True)
        async with bridge_client.client(self.mqtt, identifier=identifier, will=will) as client:
            hearing = asyncio.create_task(self._hear(client))
            try:
                codes = await client.subscribe([(topic, 1) for topic in filters])
                for topic in (topic for topic, code in zip(filters, codes, strict=True) if code != 1):
                    log.warning("the MQTT broker did not grant %s at QoS 1; check its ACLs", topic)
                # A broker that has restarted may have forgotten them.
                self._outbox |= {topic: (payload, None) for topic, payload in self._retained.items()}
                await client.publish(status, "online", qos=1, retain=True)
                self.gateway.listening(True)
                connected()
                while not (await asyncio.wait([hearing], timeout=TICK_S))[0]:
                    await self._publish(client)
                hearing.result()
            finally:
                self.gateway.listening(False)
                hearing.cancel()
                await asyncio.gather(hearing, return_exceptions=True)
                with suppress(aiomqtt.MqttError):
                    await client.publish(status, "offline", qos=1, retain=True, timeout=1)

    async def _hear(self, client: aiomqtt.Client) -> None:
        async for message in client.messages:
            self._close_minutes()
            self.gateway.hear(message.topic.value, message.payload, message.retain)
            self.heard += 1

    async def _publish(self, client: aiomqtt.Client) -> None:
        """Forecasts and labels are not retained, so nobody can take an old one for new."""
        outbox, self._outbox = self._outbox, {}
        for topic, (payload, minute) in outbox.items():
            if minute is None or self.clock() - minute * 60 <= FRESH_S:
                await client.publish(topic, payload, qos=int(minute is None), retain=minute is None)
