"""Which of a device's names feeds which channel, and why the others are left out.

A source is the series of values under one name. Sources for the same channel are rivals.
"""

import math
import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from corrfl_producers.mqtt.payloads import read_number
from corrfl_producers.mqtt.room_names import is_only_a_room, room_named
from corrfl_producers.mqtt.source import ChannelSource
from corrfl_producers.vocabulary import exclusions, words
from corrfl_producers.vocabulary.exclusions import HEAD_COUNT, OUTDOOR_AIR, RELAY_TEMPERATURE
from corrfl_producers.vocabulary.headings import Heading, given_values
from corrfl_producers.vocabulary.profiles import find_export
from corrfl_producers.vocabulary.rivals import evidence
from corrfl_producers.vocabulary.states import STATES, state_codes
from corrfl_schemas.limits import MAX_CHANNELS

MAX_NAMES = 2 * MAX_CHANNELS
"""The most sources that a device may have, and also the most left-out names that are remembered."""
TOO_MANY = f"is one too many: a device has at most {MAX_CHANNELS} channels, under {MAX_NAMES} names"
SWITCHES = ("pir", "valve", "sound")
"""The channels that may be on or off. In JSON, a `light` that is on is a lamp."""
RENAMED_MIN = 1440
"""A name is forgotten once another has served its channel alone for this long."""
_OWN_POWER = words.any_word(r"tx|transmit|signal|battery|external|usb|ac|dc")
"""With these words, power is about a sensor's radio or supply."""
_OF_THE_ROOM = re.compile(r"(?:local|room|ambient|air|current|measured)[ _]?temp|probe|temperature:\d")


@dataclass
class Channels:
    sources: dict[str, ChannelSource] = field(default_factory=dict)
    chosen: dict[str, ChannelSource] = field(default_factory=dict)
    """Each channel's source, as of the last `choose`."""
    left_out: dict[str, str] = field(default_factory=dict)
    """By name, why it feeds no channel."""
    refusals: dict[str, str] = field(default_factory=dict)
    """By name, why a value was dropped. The caller clears these and `changes` when it has reported them."""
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

    @property
    def usable(self) -> list[str]:
        """The names that feed a channel, or would if the user chose them."""
        not_the_rooms = (RELAY_TEMPERATURE, OUTDOOR_AIR)
        return [name for name in self.sources if self.left_out.get(name) not in not_the_rooms]

    def admit(
        self, name: str, raw: Any, heading: Heading, named_by_user: bool, in_json: bool, beside: list[str]
    ) -> tuple[ChannelSource, float] | None:
        """The source that a value belongs to, and its number. None if it is left out or refused.

        `beside` has all the names in the value's message.
        """
        if heading.left_out:
            self.leave_out(name, heading.left_out)
            return None
        switch = named_by_user or heading.channel in SWITCHES or (heading.channel == "light" and not in_json)
        source = self.sources.get(name)
        try:
            number = read_number(raw, heading.channel, switch)
        except ValueError as error:
            # Some devices always say a word there, as in illumination: dim, or co2_high: ON.
            if source or named_by_user or (heading.channel == "co2" and str(raw).lower() not in STATES):
                self.refuse(name, str(error))
            if not source:
                self.leave_out(name, f"it {error}")
            # The word may be the device's own for "no motion", so the last motion must not stand.
            return (source, math.nan) if source and heading.channel == "pir" else None
        was_a_count = self.left_out.get(name) == HEAD_COUNT
        may_be_a_code = heading.channel == "pir" and (number > 1 or was_a_count)
        if may_be_a_code and (codes := state_codes(heading.quantity, [*beside, *self.left_out])):
            number, was_a_count = codes.get(number, number), False
        if (was_a_count or given_values(heading, number).left_out == HEAD_COUNT) and not named_by_user:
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

    def choose(self, minute: int, device_name: str, announces_itself: bool) -> None:
        """Choose the source of each channel. A device `announces_itself` if it says whether it is online."""
        rivals: dict[str, list[ChannelSource]] = {}
        outdoors = _outdoor_names((*self.sources, *self.left_out))
        for source in self.sources.values():
            if source.name in outdoors and not source.named_by_user:
                self.left_out[source.name] = OUTDOOR_AIR
            else:
                rivals.setdefault(source.heading.channel, []).append(source)
        if rivals.keys() == {"temperature"}:
            rivals["temperature"] = self._without_a_relays_own(rivals["temperature"], device_name)
        before, self.chosen = self.chosen, {}
        for channel, sources in rivals.items():
            # In a house's entities, a value that is old or only retained may be that of a quiet room.
            may_be_a_house = not announces_itself and not any(source.in_json for source in sources)
            if not (may_be_a_house and _in_different_places(sources, may_be_a_house)):
                sources = self._still_used(sources) if sources else []
            if sources and (best := self._best(channel, sources, minute, may_be_a_house)):
                self.chosen[channel] = best
                if channel in before and before[channel].name != best.name:
                    self.note_change(f"its {channel} is {best.name}, no longer {before[channel].name}")

    def _without_a_relays_own(self, sources: list[ChannelSource], device_name: str) -> list[ChannelSource]:
        """Leave out the temperature that a relay or a plug takes of itself, to guard against fire."""
        if not _switches_power(device_name, tuple(self.left_out)):
            return sources
        kept = [source for source in sources if source.named_by_user or _names_the_room(source)]
        for source in sources:
            if source not in kept:
                self.left_out[source.name] = RELAY_TEMPERATURE
        return kept

    def _still_used(self, rivals: list[ChannelSource]) -> list[ChannelSource]:
        newest = max(source.freshness.came_at for source in rivals)
        for source in rivals:
            if not source.named_by_user and source.freshness.came_at < newest - RENAMED_MIN:
                del self.sources[source.name]
        return [source for source in rivals if source.name in self.sources]

    def _best(
        self, channel: str, rivals: list[ChannelSource], minute: int, may_be_a_house: bool
    ) -> ChannelSource | None:
        best, *equals = _in_different_places(rivals, may_be_a_house) or _best_sources(rivals)
        if equals:
            others = ", ".join(f'"{source.name}" = ""' for source in equals[:3])
            cure = f"Choose, as with channels = {{ {others} }}"
            if any(room_named(source.name) for source in (best, *equals)):
                cure = (
                    "They may be in different rooms. List each room's own topics, as `--scan` proposes, or "
                    f'choose with channels = {{ NAME = "{channel}" }}'
                )
            names = " and ".join(source.name for source in equals[:3])
            why = f"and {names} could each be its {channel}. {cure}"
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


@lru_cache(maxsize=4096)
def _outdoor_names(names: tuple[str, ...]) -> tuple[str, ...]:
    """A weather station calls the room's temperature tempin, and that outdoors just temp."""
    return find_export(names).outdoors


@lru_cache(maxsize=4096)
def _switches_power(device_name: str, other_names: tuple[str, ...]) -> bool:
    loads = (name for name in other_names if not _OWN_POWER.search(name.lower()))
    return exclusions.is_relay(device_name) or exclusions.switches_power(loads)


def _names_the_room(source: ChannelSource) -> bool:
    """Whether a temperature is named for the room's air, or for a probe that is wired to its device."""
    heading = source.heading
    is_probe = _OF_THE_ROOM.search(source.name.lower()) or words.CLIMATE_CHIPS.search(heading.stem)
    return bool(is_probe) or is_only_a_room(heading.owner)


def _best_sources(rivals: list[ChannelSource]) -> list[ChannelSource]:
    """The rivals with the best evidence. Those that have the same value count as one."""
    if len(rivals) == 1:
        return rivals
    weights = []
    for source in rivals:
        weight, is_live = evidence(source.heading, source.recent), not source.freshness.only_retained
        # A retained value loses, as it may be that of an entity renamed long ago. But never to a mean.
        weights.append((source.named_by_user, is_live and weight.momentary, *weight, is_live))
    best = [source for source, weight in zip(rivals, weights, strict=True) if weight == max(weights)]
    return best[:1] if all(source.value == best[0].value for source in best) else best


def _in_different_places(rivals: list[ChannelSource], may_be_a_house: bool) -> list[ChannelSource]:
    """The rivals, if their names put them in different places. Only the user may then choose among them.

    For CO₂ any two names of their own are enough, because the wrong room's would leave this one without air.
    """
    if len(rivals) < 2 or any(source.named_by_user for source in rivals):
        return []
    weighed = [(source, evidence(source.heading, source.recent)) for source in rivals]
    sound = [s for s, weight in weighed if weight.plausible and weight.momentary and weight.measures_it]
    live = [source for source in sound if not source.freshness.only_retained]
    sound = sound if may_be_a_house else live or sound
    if len({room_named(source.name) for source in sound} - {""}) > 1:
        return sound
    if rivals[0].heading.channel != "co2":
        return []
    places = {source.heading.place for source in sound} - {""}
    # In a house, a plain `co2` may be in another room than office_co2, or than co2_2.
    beside_a_plain_name = (
        may_be_a_house
        and any(not source.heading.place for source in live or sound)
        and any(room_named(place) or place.isdigit() for place in places)
    )
    return sound if len(places) > 1 or beside_a_plain_name else []
