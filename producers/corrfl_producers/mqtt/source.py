"""The values that a device sends under one name, and which of its names for a channel is believed."""

import math
from collections import deque
from dataclasses import dataclass, field

import numpy as np

from corrfl_producers.mqtt.freshness import Freshness
from corrfl_producers.mqtt.mixing import Mixing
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
