"""The bridge: MQTT readings into Kafka, and outlooks, forecasts, labels and models back out.

Its two sides share only the store, so that losing one broker never stops the work on the other.
"""

import logging
import time
from collections.abc import Callable

from corrfl_stream.services.bridge.kafka_side import KafkaSide
from corrfl_stream.services.bridge.mqtt_side import MqttSide, wiring_of
from corrfl_stream.services.bridge.settings import Buffering, Mqtt, Sensors
from corrfl_stream.services.bridge.store import Store, default_folder
from corrfl_stream.services.kafka.watch import with_topics
from corrfl_stream.services.lifecycle import Lifecycle
from corrfl_stream.settings.network import Kafka

log = logging.getLogger(__name__)


class Bridge:
    def __init__(
        self,
        sensors: Sensors,
        buffering: Buffering,
        mqtt: Mqtt,
        kafka: Kafka,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._kafka = kafka
        wiring = wiring_of(sensors, mqtt)
        self.store = Store(buffering.state or default_folder(mqtt), buffering.buffer)
        self.mqtt_side = MqttSide(wiring, mqtt, self.store, clock)

    async def run(self, lifecycle: Lifecycle) -> None:
        async def work(own: Lifecycle, partitions: int) -> None:
            await KafkaSide(self._kafka, partitions, self.store, self.mqtt_side).run(own)

        try:
            await lifecycle.together(
                self.mqtt_side.run(lifecycle, self._kafka.connect_timeout),
                with_topics(self._kafka, lifecycle, work),
            )
            if self.store.minutes:
                log.info("%d minutes wait in %s for the next start", self.store.minutes, self.store.path)
        finally:
            self.store.close()
