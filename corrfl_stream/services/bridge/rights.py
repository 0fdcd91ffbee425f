"""Which of our topics the MQTT broker refuses.

Mosquitto drops a message that its ACL forbids. It says so only in MQTT 5, and only in the acknowledgement of
QoS 1. A figure needs no more than QoS 0, so it is sent at QoS 1 only while its topic is due for a check.
"""

import logging
import time
from collections.abc import Iterable
from itertools import islice

from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from corrfl_stream.services.bridge.client import Session
from corrfl_stream.services.bridge.settings import Mqtt

log = logging.getLogger(__name__)

CHECKED_AGAIN = 10
"""How many topics of figures each `review` makes due again."""
FORGET_S = 20 * 60
"""A refused topic of figures is no longer named once nothing has been sent on it for this long."""
MOST_NAMED = 3


class Rights:
    def __init__(self, mqtt: Mqtt) -> None:
        self._mqtt = mqtt
        self._refused: dict[str, str] = {}
        """By topic, the broker's reason."""
        self._figure_refused_s: dict[str, float] = {}
        self._accepted: dict[str, None] = {}
        """Topics of figures, the one that was checked longest ago first."""
        self._unreadable: list[str] = []
        self.trouble: str | None = None
        """What the broker refuses, in words for the user, as of the last `report`."""

    def begin(self, unreadable: Iterable[str]) -> None:
        """Start a session, in which the broker has refused these subscriptions."""
        self._refused, self._figure_refused_s, self._accepted = {}, {}, {}
        self._unreadable = list(unreadable)

    def is_refused(self, topic: str) -> bool:
        return topic in self._refused

    async def retain(self, session: Session, topic: str, payload: bytes) -> bool:
        """Return False if the broker refused it. An empty payload clears the topic, and is never retried."""
        reason = await session.publish_checked(topic, payload, retain=True)
        return self._note(topic, reason if payload else None)

    async def send_figure(self, session: Session, topic: str, payload: bytes, fresh_s: float) -> None:
        if topic in self._accepted or not session.gives_reasons:
            await session.publish(topic, payload)
            return
        # At QoS 1 a broker keeps it for a subscriber that is away, which must not get it once it is old.
        properties = Properties(PacketTypes.PUBLISH)  # type: ignore[no-untyped-call]
        properties.MessageExpiryInterval = max(1, int(fresh_s))
        if self._note(topic, await session.publish_checked(topic, payload, properties=properties)):
            self._accepted[topic] = None
        else:
            self._figure_refused_s[topic] = time.monotonic()

    def _note(self, topic: str, reason: str | None) -> bool:
        if reason:
            self._refused[topic] = reason
        else:
            self._refused.pop(topic, None)
        return not reason

    def review(self) -> None:
        """Make some topics due for a check again, as a broker can load another ACL while it runs."""
        for topic in list(islice(self._accepted, CHECKED_AGAIN)):
            del self._accepted[topic]
        for topic, refused_s in list(self._figure_refused_s.items()):
            if time.monotonic() - refused_s > FORGET_S:
                del self._figure_refused_s[topic]
                self._refused.pop(topic, None)

    def report(self) -> None:
        """Bring `trouble` up to date, and log a change."""
        before, self.trouble = self.trouble, " ".join(self._sentences()) or None
        if self.trouble and self.trouble != before:
            log.error("%s", self.trouble)
        elif before and not self.trouble:
            log.info("The MQTT broker refuses no topic any more")

    def _sentences(self) -> Iterable[str]:
        mqtt = self._mqtt
        user = f"the user {mqtt.mqtt_username}" if mqtt.mqtt_username else "anonymous clients"
        discovery = [topic for topic in self._refused if topic.endswith("/config")]
        if own := [topic for topic in self._refused if not topic.endswith("/config")]:
            yield (
                f"The MQTT broker refuses what is published on {_named(own)} ({self._refused[own[0]]}). "
                f"In its ACL, let {user} read and write {mqtt.mqtt_prefix}/#."
            )
        if discovery:
            yield (
                f"The MQTT broker refuses Home Assistant's discovery ({self._refused[discovery[0]]}), so "
                f"entities are missing there. In its ACL, let {user} write {mqtt.discovery_prefix}/#, or "
                'without Home Assistant set discovery_prefix = "".'
            )
        if self._unreadable:
            yield (
                f"The MQTT broker refuses the subscription to {_named(self._unreadable)}, so no readings "
                f"come from there. In its ACL, let {user} read the sensors' topics."
            )


def _named(topics: list[str]) -> str:
    more = f" and {len(topics) - MOST_NAMED} more" if len(topics) > MOST_NAMED else ""
    return ", ".join(sorted(topics)[:MOST_NAMED]) + more
