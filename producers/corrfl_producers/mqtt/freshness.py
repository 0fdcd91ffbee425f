"""Whether a value that arrives was just measured. Brokers, hubs and devices all send old ones again."""

from collections import deque
from dataclasses import dataclass, field

from corrfl_schemas.sensing import DAY_MIN, NEVER, SILENT_INTERVALS

LAG_MIN = 2
"""A value that is stamped earlier than this is old, unless its sender's clock is always that slow."""
LONG_SILENCE_MIN = 10


@dataclass(frozen=True)
class Arrival:
    minute: int
    retained: bool = False
    starting: bool = False
    """Its hub is down or has just started, and sends what it had stored, perhaps twice."""
    cached: bool = False
    """It is the device's first message since."""
    repeating: bool = False
    """Its hub repeats every value in every message, as Zigbee2MQTT does."""


@dataclass
class Freshness:
    """The timing of the values under one name."""

    heard_at: int = NEVER
    """Its last value that was not known to be old."""
    taken_at: int = NEVER
    """Its last value that was known to be new."""
    gaps_min: deque[int] = field(default_factory=lambda: deque(maxlen=5))
    longest_gap_min: int = 0
    """Within a day. A device that reports on change has bursts, and is then quiet."""
    longest_gap_at: int = NEVER
    stamp_s: float | None = None
    came_at: int = NEVER
    """Its last value of any age."""
    came_after_min: int = 0
    """The silence before that."""
    only_retained: bool = True

    @property
    def overdue_min(self) -> int | None:
        """The silence in which it has surely missed three readings."""
        return SILENT_INTERVALS * self.longest_gap_min or None

    @property
    def is_steady(self) -> bool:
        """Whether it reports by the clock, and not on change."""
        return len(self.gaps_min) >= 3 and self.longest_gap_min <= 2 * min(self.gaps_min)

    def is_old(self, arrival: Arrival, stamp_s: float | None, changed: bool) -> bool:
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
            on_its_beat = abs(silence_min - silence_before_min) <= LAG_MIN
            woken = arrival.repeating and not changed and overdue and not on_its_beat
            return arrival.cached or woken or (arrival.starting and not changed)
        if stamp_s == before_s:
            return not changed
        lag_min = arrival.minute - stamp_s / 60
        as_ever = before_s is not None and abs(lag_min - (came_at - before_s / 60)) <= LAG_MIN
        return lag_min > LAG_MIN and not (as_ever and came_at < arrival.minute)

    def hear(self, minute: int, new: bool) -> None:
        if new and NEVER < self.taken_at < minute:
            self.gaps_min.append(gap_min := minute - self.taken_at)
            if gap_min >= self.longest_gap_min or minute - self.longest_gap_at > DAY_MIN:
                self.longest_gap_min, self.longest_gap_at = max(self.gaps_min), minute
        self.heard_at, self.taken_at = minute, minute if new else self.taken_at
