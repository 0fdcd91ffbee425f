"""What waits to be published on MQTT, and which retained topics have to go."""

import asyncio
from collections import deque
from collections.abc import Callable

import aiomqtt

from corrfl_producers.mqtt.outputs import Outputs
from corrfl_schemas.control import Roster
from corrfl_schemas.weights import WeightsRecord
from corrfl_stream.services.bridge.listing import Listing

FRESH_S = 240
"""A figure that is older by the bridge's clock is not published."""
MOST_FIGURES = 100_000


class Outbox:
    def __init__(self, outputs: Outputs, listing: Listing, clock: Callable[[], float]) -> None:
        self._outputs, self._listing, self._clock = outputs, listing, clock
        self._rosters: dict[str, Roster] = {}
        self._figures: deque[tuple[str, bytes, int]] = deque(maxlen=MOST_FIGURES)
        """Each with its minute. They are never retained, so nobody can take an old one for new."""
        self._retained: dict[tuple[str, str], bytes] = {}
        """By room and topic. An empty payload clears the topic."""
        self._unsent: dict[tuple[str, str], None] = {}
        self.filled = asyncio.Event()
        """Set while anything waits."""
        for room in sorted(listing.nodes.keys() | listing.retained.keys()):
            self._describe(room)

    def _is_active(self, room: str) -> bool:
        return room in self._listing.nodes and room not in self._listing.retired

    def add_figure(self, room: str, what: str, payload: bytes, minute: int) -> None:
        while self._figures and not self._is_fresh(self._figures[0][2]):
            self._figures.popleft()
        if self._is_active(room):
            self._figures.append((self._outputs.of(room, what), payload, minute))
            self.filled.set()

    def _is_fresh(self, minute: int) -> bool:
        return self._clock() - minute * 60 <= FRESH_S

    def add_roster(self, roster: Roster, payload: bytes) -> None:
        self._rosters[roster.room] = roster
        if roster.retired:
            self._listing.retired.add(roster.room)
        else:
            self._listing.retired.discard(roster.room)
            self._retain(roster.room, self._outputs.of(roster.room, "roster"), payload)
        self._describe(roster.room)

    def add_model(self, record: WeightsRecord, payload: bytes) -> None:
        """Kafka still holds the models of groups that have gone, and of an earlier room of this name."""
        roster = self._rosters.get(record.room)
        current = not roster or (record.group in roster.groups and record.time >= roster.start)
        if current and self._is_active(record.room):
            self._retain(record.room, self._outputs.model(record), payload)

    def _describe(self, room: str) -> None:
        """Tell Home Assistant of the room, and clear what is no longer part of it."""
        outputs, roster = self._outputs, self._rosters.get(room)
        discovery: dict[str, bytes] = {}
        kept: tuple[str, ...] = ()
        if self._is_active(room):
            discovery = outputs.discovery(room, roster.label_interval_min if roster else None)
            models = [outputs.models(room, g) for g in roster.groups] if roster else [outputs.of(room, "")]
            kept = (*discovery, outputs.of(room, "roster"), *models)
        stale = {topic: b"" for topic in self._listing.retained.get(room, ()) if not topic.startswith(kept)}
        for topic, payload in (discovery | stale).items():
            self._retain(room, topic, payload)

    def _retain(self, room: str, topic: str, payload: bytes) -> None:
        if self._retained.get((room, topic)) != payload:
            self._listing.retained.setdefault(room, set()).add(topic)
            self._retained[room, topic], self._unsent[room, topic] = payload, None
            self.filled.set()

    @property
    def has_retained(self) -> bool:
        """Whether the next `publish` retains or clears anything."""
        return bool(self._unsent)

    def repeat_retained(self) -> None:
        """A broker that has restarted may have forgotten them."""
        self._unsent = dict.fromkeys(self._retained)
        self.filled.set()

    async def publish(self, client: aiomqtt.Client) -> None:
        self.filled.clear()
        unsent, self._unsent = self._unsent, {}
        for room, topic in unsent:
            if (payload := self._retained.get((room, topic))) is not None:
                await client.publish(topic, payload, qos=1, retain=True)
                if not self._retained[room, topic] and not payload:
                    self._forget(room, topic)
        while self._figures:
            topic, payload, minute = self._figures.popleft()
            if self._is_fresh(minute):
                await client.publish(topic, payload)

    def _forget(self, room: str, topic: str) -> None:
        del self._retained[room, topic]
        self._listing.retained[room].discard(topic)
        if not self._listing.retained[room]:
            del self._listing.retained[room]
