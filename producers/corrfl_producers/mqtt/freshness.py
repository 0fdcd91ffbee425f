"""Whether a value that arrives was just measured. Brokers, hubs and devices all send old values again.

A hub, such as Zigbee2MQTT, speaks for many devices. Its own state tells what their messages are worth.
"""

from collections import deque
from dataclasses import dataclass, field

from corrfl_producers.mqtt.payloads import Statement
from corrfl_producers.mqtt.profiles import TopicKind
from corrfl_producers.mqtt.topics import topics_above
from corrfl_schemas.sensing import DAY_MIN, NEVER, SILENT_INTERVALS

LAG_MIN = 2
"""A value that is stamped earlier than this is old, unless its sender's clock is always that slow."""
LONG_SILENCE_MIN = 10
MAX_HUBS = 1000
HUB_START_MIN = 1
"""A hub sends its cache within this long of its start."""


@dataclass(frozen=True)
class Arrival:
    """When and how a message came."""

    minute: int
    retained: bool = False
    starting: bool = False
    """The hub is down or has just started, when it sends what it had stored, perhaps twice."""
    cached: bool = False
    """This is the device's first message since the hub started, and so comes from the hub's cache."""
    repeating: bool = False
    """The hub repeats every value in every message, as Zigbee2MQTT does."""


@dataclass
class Freshness:
    """The timing of the values that a device sends under one name. Each `_at` is a minute."""

    heard_at: int = NEVER
    """When a value last came that was not known to be old."""
    taken_at: int = NEVER
    """When a value last came that was known to be new."""
    gaps_min: deque[int] = field(default_factory=lambda: deque(maxlen=5))
    longest_gap_min: int = 0
    """The longest gap of the last day. A device that reports on change has bursts, and is then quiet."""
    longest_gap_at: int = NEVER
    stamp_s: float | None = None
    came_at: int = NEVER
    """When a value of any age last came."""
    came_after_min: int = 0
    """The length of the silence before that value."""
    only_retained: bool = True

    @property
    def overdue_min(self) -> int | None:
        """The silence after which it has surely missed three readings. None until it has had a gap."""
        return SILENT_INTERVALS * self.longest_gap_min or None

    @property
    def is_steady(self) -> bool:
        """Whether it reports by the clock, and not on change."""
        return len(self.gaps_min) >= 3 and self.longest_gap_min <= 2 * min(self.gaps_min)

    def is_old(self, arrival: Arrival, stamp_s: float | None, changed: bool) -> bool:
        """Note that a value has come, and tell whether it was measured some time ago."""
        before_s, came_at = self.stamp_s, self.came_at
        self.stamp_s, self.came_at = stamp_s, arrival.minute
        if arrival.retained:
            return True
        silence_min, silence_before_min = arrival.minute - came_at, self.came_after_min
        self.came_after_min = silence_min or silence_before_min
        self.only_retained = False
        if stamp_s is None:
            overdue = silence_min > max(LONG_SILENCE_MIN, self.overdue_min or -NEVER)
            # One that reports on change also has a longest interval, which shows once the air is still.
            same_silence_again = abs(silence_min - silence_before_min) <= LAG_MIN
            repeated = arrival.repeating and not changed and overdue and not same_silence_again
            return arrival.cached or repeated or (arrival.starting and not changed)
        if stamp_s == before_s:
            return not changed
        lag_min = arrival.minute - stamp_s / 60
        is_usual_lag = before_s is not None and abs(lag_min - (came_at - before_s / 60)) <= LAG_MIN
        return lag_min > LAG_MIN and not (is_usual_lag and came_at < arrival.minute)

    def hear(self, minute: int, new: bool) -> None:
        """Note a value that is not old. It is not `new` if the hub may only have repeated it."""
        if new and NEVER < self.taken_at < minute:
            self.gaps_min.append(gap_min := minute - self.taken_at)
            if gap_min >= self.longest_gap_min or minute - self.longest_gap_at > DAY_MIN:
                self.longest_gap_min, self.longest_gap_at = max(self.gaps_min), minute
        self.heard_at, self.taken_at = minute, minute if new else self.taken_at


@dataclass
class Hub:
    online: bool = True
    started_at: int = NEVER
    cache_sent: set[str] = field(default_factory=set)
    """The devices whose cached state it has sent since it started."""


@dataclass
class Hubs:
    by_topic: dict[str, Hub] = field(default_factory=dict)

    def take(self, topic: str, online: bool | None, retained: bool, minute: int) -> None:
        if online is None or (topic not in self.by_topic and len(self.by_topic) >= MAX_HUBS):
            return
        hub = self.by_topic.setdefault(topic, Hub())
        if not retained and (hub.online or not online):
            hub.cache_sent = set()
        hub.online, hub.started_at = online, minute if online and not retained else hub.started_at

    def of(self, device: str) -> Hub | None:
        return next((self.by_topic[t] for t in reversed(topics_above(device)) if t in self.by_topic), None)

    def reaches(self, device: str) -> bool:
        """False while the device's hub is offline."""
        hub = self.of(device)
        return hub is None or hub.online

    def arrival(self, device: str, statement: Statement, retained: bool, minute: int) -> Arrival:
        if statement.kind is not TopicKind.STATE:
            return Arrival(minute, retained)
        hub, starting, cached = self.of(device), False, False
        if hub and not retained and (not hub.online or minute - hub.started_at <= HUB_START_MIN):
            starting, cached = True, device not in hub.cache_sent
            hub.cache_sent.add(device)
        is_zigbee2mqtt = "zigbee2mqtt" in device or any(v.path == ("linkquality",) for v in statement.values)
        return Arrival(minute, retained, starting, cached, repeating=bool(hub) or is_zigbee2mqtt)
