"""The values that a device sends under one name, and which of its names for a channel is believed."""

import math
from collections import deque
from dataclasses import dataclass, field

import numpy as np

from corrfl_producers.mqtt.freshness import Freshness
from corrfl_producers.mqtt.mixing import Mixing
from corrfl_producers.mqtt.room_names import room_named
from corrfl_producers.vocabulary import words
from corrfl_producers.vocabulary.headings import Heading
from corrfl_producers.vocabulary.rivals import evidence
from corrfl_producers.vocabulary.unit_guess import UnitGuess
from corrfl_producers.vocabulary.units import convert
from corrfl_schemas.sensing import NEVER


@dataclass
class ChannelSource:
    name: str
    """Its path, as `channels` takes it."""
    heading: Heading
    named_by_user: bool
    in_json: bool
    value: float = math.nan
    """In the channel's own unit."""
    peak: float = math.nan
    """The highest that has come in the open minute."""
    stands_from: int = NEVER
    """The minute from which its value's hold is counted."""
    recent: deque[float] = field(default_factory=lambda: deque(maxlen=15))
    """As they came."""
    freshness: Freshness = field(default_factory=Freshness)

    def __post_init__(self) -> None:
        self.units = UnitGuess(self.heading.quantity, self.heading.unit)
        self.mixing = Mixing(self.heading.channel)

    def differs(self, number: float) -> bool:
        return not self.recent or number != self.recent[-1]

    def take(self, number: float) -> bool:
        """False if the value is in doubt, so that the one before it stands."""
        self.recent.append(number)
        if self.heading.is_known:
            value = self.units.take(number)
        else:
            value = float(convert(self.heading.quantity, self.heading.unit, np.array(number)))
        if math.isnan(value) and not math.isnan(number):
            return False
        self.value, self.peak = value, float(np.fmax(self.peak, value))
        return True

    def close(self) -> float:
        """Motion that began and ended within the minute still happened."""
        value = self.peak if self.heading.channel == "pir" and not math.isnan(self.peak) else self.value
        self.peak = math.nan
        return value


def best_sources(rivals: list[ChannelSource]) -> list[ChannelSource]:
    """Several mean that nothing tells which is the room's. Names for one and the same value count as one."""
    if len(rivals) == 1:
        return rivals
    # A broker retains the last value of an entity that was renamed long ago.
    weights = [
        (s.named_by_user, not s.freshness.only_retained, *evidence(s.heading, s.recent)) for s in rivals
    ]
    best = [source for source, weight in zip(rivals, weights, strict=True) if weight == max(weights)]
    return best[:1] if all(source.value == best[0].value for source in best) else best


def in_different_places(rivals: list[ChannelSource], may_be_a_house: bool) -> list[ChannelSource]:
    """The rivals, if their names put them in different places. No evidence may then choose among them.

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
    places = {_place_of(source) for source in sound} - {""}
    # Home Assistant numbers the entities that would have the same name.
    beside_a_plain_name = (
        may_be_a_house
        and any(not _place_of(source) for source in live or sound)
        and any(room_named(place) or place.isdigit() for place in places)
    )
    return sound if len(places) > 1 or beside_a_plain_name else []


def _place_of(source: ChannelSource) -> str:
    return words.without(source.heading.owner, words.PLAIN, *words.CHIPS)
