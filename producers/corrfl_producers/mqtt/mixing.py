"""Noticing that two sensors send under one name."""

import math
from dataclasses import dataclass, field

from corrfl_schemas.sensing import NEVER, PLAUSIBLE_PPM, WARM_UP_PPM

LEAPS = {"co2": 100.0, "temperature": 1.0, "humidity": 5.0}
"""More than a room's air goes back and forth by."""
RETURNS = 8
"""Leaps back to the level before, in a row. One within the same minute counts for three."""
LONGEST_TURN = 4
"""CO₂ that keeps to one level for more readings than this is one sensor's, and its leaps are spikes."""
MIXED_FOR_MIN = 180
MAX_SENDERS = 16


@dataclass
class Mixing:
    quantity: str
    senders: dict[tuple[str, ...], int] = field(default_factory=dict)
    """When each was last heard, the latest last."""
    last: float = math.nan
    last_at: int = NEVER
    leapt_from: float = math.nan
    leapt_at: int = NEVER
    returns: int = 0
    turn: int = 0
    """The readings since the last leap."""
    evidence: str = ""
    evident_at: int = NEVER

    def why(self, minute: int) -> str:
        """Nothing while the values pass for one sensor's."""
        return self.evidence if minute - self.evident_at <= MIXED_FOR_MIN else ""

    def take(self, minute: int, value: float, sender: tuple[str, ...]) -> None:
        self._follow_levels(minute, value)
        # A counter never comes back, and nor does a device that was replaced.
        latest = next(reversed(self.senders), sender)
        if sender != latest and minute - self.senders.get(sender, NEVER) <= MIXED_FOR_MIN:
            self.evident_at = minute
            self.evidence = (
                f"comes by turns from {_apart(sender, latest)} and {_apart(latest, sender)}. Give each its "
                f'own topic, or leave one out: channels = {{ "{_apart(latest, sender)}" = "" }}'
            )
        self.senders.pop(sender, None)
        self.senders[sender] = minute
        if len(self.senders) > MAX_SENDERS:
            del self.senders[next(iter(self.senders))]

    def _follow_levels(self, minute: int, value: float) -> None:
        faulty = self.quantity == "co2" and (
            value in WARM_UP_PPM or not PLAUSIBLE_PPM[0] <= value <= PLAUSIBLE_PPM[1]
        )
        if faulty or math.isnan(value) or self.quantity not in LEAPS:
            return
        leap, self.turn = abs(value - self.last), self.turn + 1
        if leap > LEAPS[self.quantity]:
            back = abs(value - self.leapt_from) < leap / 4 and minute - self.leapt_at <= 15
            back, self.turn = back and (self.quantity != "co2" or self.turn <= LONGEST_TURN), 0
            self.returns = self.returns + (3 if minute == self.last_at else 1) if back else 0
            if self.returns >= RETURNS and len(self.senders) < 2:
                self.evident_at = minute
                self.evidence = (
                    f"goes back and forth between {self.last:g} and {value:g}, as when two devices publish "
                    "on one topic. Give each its own topic"
                )
            self.leapt_from, self.leapt_at = self.last, minute
        self.last, self.last_at = value, minute


def _apart(sender: tuple[str, ...], other: tuple[str, ...]) -> str:
    return next((part for part in sender if part not in other), "a sender with no name")
