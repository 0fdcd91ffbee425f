"""Which of a device's names feeds which channel, and why the rest feed none."""

import math
from dataclasses import dataclass, field
from typing import Any

from corrfl_producers.mqtt.payloads import read_number
from corrfl_producers.mqtt.source import ChannelSource, best_sources
from corrfl_producers.vocabulary.exclusions import HEAD_COUNT
from corrfl_producers.vocabulary.headings import Heading, given_values
from corrfl_producers.vocabulary.states import STATES
from corrfl_schemas.limits import MAX_CHANNELS

MAX_NAMES = 2 * MAX_CHANNELS
"""That a device may use for channels, and again that are remembered as left out."""
TOO_MANY = f"is one too many: a device has at most {MAX_CHANNELS} channels, under {MAX_NAMES} names"
SWITCHES = ("pir", "valve", "sound")
"""The channels that may be on or off. In JSON, a `light` that is on is a lamp."""
RENAMED_MIN = 1440
"""A name is forgotten once another has served its channel alone for this long."""


@dataclass
class Channels:
    sources: dict[str, ChannelSource] = field(default_factory=dict)
    chosen: dict[str, ChannelSource] = field(default_factory=dict)
    """By channel, as of the last `choose`."""
    left_out: dict[str, str] = field(default_factory=dict)
    """By name, why it is no channel."""
    refusals: dict[str, str] = field(default_factory=dict)
    """By name, why a value was dropped. Whoever reports these and the changes clears them."""
    changes: list[str] = field(default_factory=list)

    def leave_out(self, name: str, why: str) -> None:
        if len(self.left_out) < MAX_NAMES or name in self.left_out:
            self.left_out[name] = why

    def refuse(self, name: str, why: str) -> None:
        if len(self.refusals) < MAX_NAMES:
            self.refusals.setdefault(name, f"{name} {why}")

    def note_change(self, change: str) -> None:
        if len(self.changes) < MAX_NAMES:
            self.changes.append(change)

    def admit(
        self, name: str, raw: Any, heading: Heading, named_by_user: bool, in_json: bool
    ) -> tuple[ChannelSource, float] | None:
        """The source that a value belongs to, and its number. None if it is left out or refused."""
        if heading.left_out:
            self.leave_out(name, heading.left_out)
            return None
        switch = named_by_user or heading.channel in SWITCHES or (heading.channel == "light" and not in_json)
        source = self.sources.get(name)
        try:
            number = read_number(raw, switch)
        except ValueError as error:
            # Some devices always say a word there, as in illumination: dim, or co2_high: ON.
            if source or named_by_user or (heading.channel == "co2" and str(raw).lower() not in STATES):
                self.refuse(name, str(error))
            if not source:
                self.leave_out(name, f"it {error}")
            return None
        counts_people = HEAD_COUNT in (self.left_out.get(name), given_values(heading, number).left_out)
        if counts_people and not named_by_user:
            self.sources.pop(name, None)
            self.leave_out(name, HEAD_COUNT)
            return None
        if not source or source.heading != heading:
            source = self._open(ChannelSource(name, heading, named_by_user, in_json), number)
        return (source, number) if source else None

    def _open(self, source: ChannelSource, number: float) -> ChannelSource | None:
        sources = self.sources | {source.name: source}
        if math.isnan(number):
            self.leave_out(source.name, "it has had no value yet")
        elif len(sources) > MAX_NAMES or len({s.heading.channel for s in sources.values()}) > MAX_CHANNELS:
            self.refuse(source.name, TOO_MANY)
        else:
            self.left_out.pop(source.name, None)
            self.sources = sources
            return source
        return None

    def choose(self, minute: int) -> None:
        rivals: dict[str, list[ChannelSource]] = {}
        for source in self.sources.values():
            rivals.setdefault(source.heading.channel, []).append(source)
        before, self.chosen = self.chosen, {}
        for channel, sources in rivals.items():
            if best := self._best(channel, self._still_used(sources), minute):
                self.chosen[channel] = best
                if channel in before and before[channel].name != best.name:
                    self.note_change(f"its {channel} is {best.name}, no longer {before[channel].name}")

    def _still_used(self, rivals: list[ChannelSource]) -> list[ChannelSource]:
        newest = max(source.freshness.came_at for source in rivals)
        for source in rivals:
            if not source.named_by_user and source.freshness.came_at < newest - RENAMED_MIN:
                del self.sources[source.name]
        return [source for source in rivals if source.name in self.sources]

    def _best(self, channel: str, rivals: list[ChannelSource], minute: int) -> ChannelSource | None:
        best, *equals = best_sources(rivals)
        if equals:
            others = ", ".join(f'"{source.name}" = ""' for source in equals[:3])
            names = " and ".join(source.name for source in equals[:3])
            why = f"and {names} could each be its {channel}. Choose, as with channels = {{ {others} }}"
        else:
            why = best.mixing.why(minute)
        for source in rivals:
            if why:
                self.leave_out(source.name, f"{best.name} {why}")
            elif source is not best:
                self.leave_out(source.name, f"{best.name} is more likely to be the room's {channel}")
        if why:
            self.refuse(best.name, why)
            return None
        self.left_out.pop(best.name, None)
        return best
