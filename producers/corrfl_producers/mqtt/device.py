"""One device: its newest values, for how long they stand, and what of it is left out."""

import math
from collections import Counter
from dataclasses import dataclass, field

from corrfl_producers.mqtt.documents import Value
from corrfl_producers.mqtt.freshness import Arrival
from corrfl_producers.mqtt.naming import Naming, dotted
from corrfl_producers.mqtt.payloads import Statement, read_number
from corrfl_producers.mqtt.source import Source, best_sources
from corrfl_producers.mqtt.topics import Subject, node_name
from corrfl_producers.mqtt.wiring import Holds
from corrfl_producers.trust.sensor import NEVER
from corrfl_producers.vocabulary.headings import Heading, given_values
from corrfl_schemas.limits import MAX_CHANNELS, MAX_NUMBER

MAX_NAMES = 2 * MAX_CHANNELS
"""That a device may use for channels, and again that are remembered as left out."""
MAX_NAME_SHOWN = 120
SWITCHES = ("pir", "valve", "sound")
"""The channels that may be on or off. In JSON, a `light` that is on is a lamp."""
ABOUT_THE_MESSAGE = ("linkquality", "last_seen", "elapsed")
LAPSE_MIN = 15
RENAMED_MIN = 1440
"""A name is forgotten once another has served its channel alone for this long."""


@dataclass
class Device:
    topic: str
    sources: dict[str, Source] = field(default_factory=dict)
    chosen: dict[str, Source] = field(default_factory=dict)
    """By channel, as of the last closed minute."""
    left_out: dict[str, str] = field(default_factory=dict)
    """By name, why it is no channel."""
    refusals: dict[str, str] = field(default_factory=dict)
    """By name, why a value was dropped. Whoever reports these and the next clears them."""
    changes: list[str] = field(default_factory=list)
    online: bool | None = None
    """None until it announces its availability."""
    heard_at: int = NEVER
    """Its last sign of life."""
    spoke_at: int = NEVER
    """Its last message with a new value."""
    _identity: str = ""
    _state: int = 0
    """A hash of its last JSON."""

    def __post_init__(self) -> None:
        self.node = node_name(self.topic)

    def take(self, statement: Statement, arrival: Arrival, naming: Naming) -> None:
        if statement.online is not None:
            if statement.online and not (arrival.retained and self.online):
                self.heard_at = arrival.minute
            self.online = statement.online
        in_json, prompted = statement.subject is Subject.STATE, False
        if in_json and arrival.repeating:
            told = [
                (v.path, str(v.raw))
                for v in statement.values
                if v.path and v.path[0] not in ABOUT_THE_MESSAGE
            ]
            prompted, self._state = self._state != hash(tuple(told)), hash(tuple(told))
        for name, value in _named(statement.values):
            heading, wished = naming.heading(self.node, value, free_names=statement.subject is Subject.ENTITY)
            if heading.left_out:
                self._leave_out(name, heading.left_out)
            elif (number := self._number(name, value, heading, wished, in_json)) is not None:
                source = self._source(name, heading, wished, in_json, number)
                if source:
                    self._take(source, number, value, arrival, prompted)

    def _leave_out(self, name: str, why: str) -> None:
        if len(self.left_out) < MAX_NAMES or name in self.left_out:
            self.left_out[name] = why

    def _refuse(self, name: str, why: str) -> None:
        if len(self.refusals) < MAX_NAMES:
            self.refusals.setdefault(name, f"{name} {why}")

    def _number(self, name: str, value: Value, heading: Heading, wished: bool, in_json: bool) -> float | None:
        switch = wished or heading.channel in SWITCHES or (heading.channel == "light" and not in_json)
        try:
            return read_number(value.raw, switch)
        except ValueError as error:
            # Some devices always say a word there, as in illumination: dim.
            if name in self.sources or wished or heading.channel == "co2":
                self._refuse(name, str(error))
            if name not in self.sources:
                self._leave_out(name, f"it {error}")
            return None

    def _source(
        self, name: str, heading: Heading, wished: bool, in_json: bool, number: float
    ) -> Source | None:
        source = self.sources.get(name)
        counted = heading if wished else given_values(heading, [number, *(source.recent if source else ())])
        if counted.left_out or self.left_out.get(name) == given_values(heading, [2]).left_out:
            self.sources.pop(name, None)
            self._leave_out(name, self.left_out.get(name) or counted.left_out)
            return None
        if source and source.heading == heading:
            return source
        if math.isnan(number):
            self._leave_out(name, "it has had no value yet")
            return None
        channels = {heading.channel, *(other.heading.channel for other in self.sources.values())}
        if not source and (len(self.sources) >= MAX_NAMES or len(channels) > MAX_CHANNELS):
            self._refuse(
                name, f"is too many: a device has at most {MAX_CHANNELS} channels, under {MAX_NAMES} names"
            )
            return None
        self.left_out.pop(name, None)
        self.sources[name] = Source(name, heading, wished, in_json)
        return self.sources[name]

    def _take(self, source: Source, number: float, value: Value, arrival: Arrival, prompted: bool) -> None:
        """A message that another value's change `prompted` says nothing new of one that is as before."""
        minute, changed, unit = arrival.minute, source.differs(number), source.units.unit
        if source.freshness.is_old(arrival, value.stamp_s, changed):
            self._take_old(source, number, value, arrival)
            return
        self.heard_at = self.spoke_at = source.stands_from = minute
        if value.device and self._identity not in ("", value.device) and len(self.changes) < MAX_NAMES:
            self.changes.append(f"its topic carries the device {value.device}, after {self._identity}")
        self._identity = value.device or self._identity
        if not source.take(number):
            self._refuse(source.name, f"reads {number:g}, which is in doubt: it does not fit its unit")
            return
        source.mixing.take(minute, source.value, value.sender)
        source.freshness.hear(minute, new=changed or not prompted or source.heading.channel != "co2")
        if unit and unit != source.units.unit:
            self.changes.append(f"{source.name} is in {source.units.unit}, no longer in {unit}")

    def _take_old(self, source: Source, number: float, value: Value, arrival: Arrival) -> None:
        """It is no sign of life and no label, but may stand while the device is known to be alive."""
        first = source.freshness.heard_at == NEVER
        if first or arrival.retained or arrival.cached:
            source.take(number)
        if first and value.stamp_s:
            source.stands_from = min(arrival.minute, round(value.stamp_s / 60))
            self.heard_at = max(self.heard_at, source.stands_from)
        elif first and arrival.retained:
            source.stands_from = arrival.minute

    def close(self, minute: int, holds: Holds, reachable: bool) -> dict[str, float]:
        """This minute's reading: the values that came in it, and while the device is available the rest."""
        values = {name: source.close() for name, source in self.sources.items()}
        self._choose(minute)
        available = self._is_available(minute, holds, reachable)
        return {
            channel: values[source.name]
            for channel, source in sorted(self.chosen.items())
            if abs(values[source.name]) <= MAX_NUMBER
            and (source.freshness.heard_at == minute or (available and self._stands(source, minute, holds)))
        }

    def _is_available(self, minute: int, holds: Holds, reachable: bool) -> bool:
        limit_min = holds.online_min if self.online else holds.silent_min
        # A flat battery stays `online`, but a CO₂ sensor is never quiet for long.
        if (co2 := self.chosen.get("co2")) and self.spoke_at > NEVER:
            patience_min = 0 if co2.freshness.is_steady else holds.silent_min
            reachable &= minute - self.spoke_at <= max(patience_min, _co2_limit_min(co2, holds))
        return reachable and self.online is not False and minute - self.heard_at <= limit_min

    def _stands(self, source: Source, minute: int, holds: Holds) -> bool:
        if source.heading.channel == "co2":
            return minute - source.stands_from <= _co2_limit_min(source, holds)
        # A value that came by the clock has been dropped by its device if that goes on without it.
        timing = source.freshness
        if not timing.is_steady or (source.heading.channel == "pir" and not source.in_json):
            return True
        least_min = LAPSE_MIN if source.in_json else holds.silent_min
        return self.spoke_at - timing.heard_at <= max(least_min, timing.overdue_min or 0)

    def _choose(self, minute: int) -> None:
        rivals: dict[str, list[Source]] = {}
        for source in list(self.sources.values()):
            rivals.setdefault(source.heading.channel, []).append(source)
        before, self.chosen = self.chosen, {}
        for channel, sources in rivals.items():
            newest = max(source.stands_from for source in sources)
            for source in [
                s for s in sources if newest - s.stands_from > RENAMED_MIN and s.stands_from > NEVER
            ]:
                sources.remove(source)
                del self.sources[source.name]
            if not (best := self._best(channel, sources, minute)):
                continue
            self.chosen[channel] = best
            if channel in before and before[channel].name != best.name:
                self.changes.append(f"its {channel} is {best.name}, no longer {before[channel].name}")

    def _best(self, channel: str, sources: list[Source], minute: int) -> Source | None:
        best, *equals = best_sources(sources)
        if equals:
            others = ", ".join(f'"{source.name}" = ""' for source in equals[:3])
            names = " and ".join(source.name for source in equals[:3])
            why = f"and {names} could each be its {channel}. Choose, as with channels = {{ {others} }}"
        else:
            why = best.mixing.why(minute)
        for source in sources:
            if why:
                self._leave_out(source.name, f"{best.name} {why}")
            elif source is not best:
                self._leave_out(source.name, f"{best.name} is more likely to be the room's {channel}")
        if why:
            self._refuse(best.name, why)
            return None
        self.left_out.pop(best.name, None)
        return best


def _co2_limit_min(source: Source, holds: Holds) -> int:
    """The greatest age: under three of its intervals, and under `holds.co2_min` if that bridges one."""
    if (overdue_min := source.freshness.overdue_min) is None:
        return holds.co2_min - 1
    return min(overdue_min - 1, max(holds.co2_min - 1, min(source.freshness.gaps_min) + 2))


def _named(values: list[Value]) -> list[tuple[str, Value]]:
    """A place in a list is part of a name only where the keys alone would not tell two values apart."""
    keys = [dotted(tuple(step for step in value.path if isinstance(step, str))) for value in values]
    counts = Counter(keys)
    return [
        ((key if counts[key] == 1 else dotted(value.path))[-MAX_NAME_SHOWN:], value)
        for key, value in zip(keys, values, strict=True)
    ]
