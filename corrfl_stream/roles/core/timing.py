"""The wall clock, as far as a role knows it."""

from dataclasses import dataclass, field
from functools import cached_property

from corrfl_schemas.control import Roster
from corrfl_schemas.sensing import SILENT_INTERVALS
from corrfl_stream.learning.recipe import Recipe

MIN_TIMEOUT_S = 3.0
START_S = 60.0
"""This is added to the timeout of an input that has never been heard."""
PATIENCE_S = 30.0
"""The least wait for something that is known to be on its way."""
LATENESS_S = 75.0
"""In a live room, how long a minute waits for the rest once one input has passed it.

Readings go to the nearest minute, so those of one minute are taken up to 60 s apart.
"""


@dataclass(frozen=True)
class Timeouts:
    default_s: float | None = None
    by_group_s: dict[str, float] = field(default_factory=dict)

    @cached_property
    def shortest_live_s(self) -> float:
        """`of` gives no less for a live room. Looking at this first spares most calls of it."""
        return min([self.default_s or SILENT_INTERVALS * 60, *self.by_group_s.values()])

    def of(self, roster: Roster, group: str | None) -> float:
        """The timeout of a group. None stands for the labels."""
        if given_s := self.by_group_s.get(group or "", self.default_s):
            return given_s
        interval_min = roster.groups[group].interval_min if group else roster.label_interval_min
        speed = roster.replay.speed if roster.replay else 1
        return max(MIN_TIMEOUT_S, SILENT_INTERVALS * interval_min * 60 / speed if speed else 0)


@dataclass(frozen=True)
class Moment:
    """What a role is told with each batch."""

    now_s: float
    """The time spent listening. It stands still while the service is down, cut off or stalled."""
    caught_up: bool
    """Whether all that was sent has now been read. Only then does silence mean anything."""
    timeouts: Timeouts
    clock_min: int | None = None
    """The nearest minute by the wall clock. A backtest has none."""


def is_cycle_step(recipe: Recipe, minute: int) -> bool:
    """Whether the weights dispatched at this minute are averaged for their group."""
    return minute // recipe.step_min % recipe.cycle_steps == 0
