"""What CO₂ usually does next, at each half hour of the week.

Each half hour of the week is drawn toward the same half hour of all working days, or of the weekend, until it
has a few weeks of its own. So the timetable is of use from a room's second day.
"""

import numpy as np

from corrfl_stream.arrays import Weights
from corrfl_stream.compiled import compiled

SLOT_MIN = 30
DAY_SLOTS, WEEK_SLOTS = 48, 336
SATURDAY_SLOT = 5 * DAY_SLOTS
POOLED_MEMORY, WEEKLY_MEMORY = 100.0, 30.0
"""In samples, of which a slot gets six a day: three weeks of working days, and five weeks of one day."""
POOLED_PRIOR, WEEKLY_PRIOR = 3.0, 12.0
"""How many samples' weight it takes to move half way from nothing, and from the pooled mean."""

RISE, SHARE, PEAK, LEVEL = range(4)
"""What is averaged: the next 30 minutes' change in usual steps, and as a share of the CO₂ above the floor;
the logarithms of their highest rise, and of the CO₂ above the floor. Each is 0 where nothing is known."""
WEIGHT_OF = (4, 5, 6, 6)
"""The column with each one's sum of weights. The last two weigh all samples alike."""
COLUMNS = 7


def start() -> Weights:
    """A row for each slot of the week, then for each of a working day, then for each of a weekend day."""
    return np.zeros((WEEK_SLOTS + 2 * DAY_SLOTS, COLUMNS), np.float32)


@compiled
def note(table: Weights, week_min: int, sums: tuple[float, ...]) -> None:
    """Share a sample, which has an entry for each column, between the two nearest slots."""
    for side in range(2):
        slot, share = _neighbour(week_min, side)
        for row, memory in ((slot, WEEKLY_MEMORY), (_pooled(slot), POOLED_MEMORY)):
            for column in range(COLUMNS):
                table[row, column] += share * (sums[column] - table[row, column] / memory)


@compiled
def usual(table: Weights, what: int, week_min: int, own_day: bool = True) -> float:
    """Without `own_day`, it is that of all working days or of the weekend."""
    weekly = weekly_weight = pooled = pooled_weight = 0.0
    for side in range(2):
        slot, share = _neighbour(week_min, side)
        weekly += share * table[slot, what]
        weekly_weight += share * table[slot, WEIGHT_OF[what]]
        pooled += share * table[_pooled(slot), what]
        pooled_weight += share * table[_pooled(slot), WEIGHT_OF[what]]
    mean = pooled / (pooled_weight + POOLED_PRIOR)
    return (weekly + WEEKLY_PRIOR * mean) / (weekly_weight + WEEKLY_PRIOR) if own_day else mean


@compiled
def _neighbour(week_min: int, side: int) -> tuple[int, float]:
    past = week_min % SLOT_MIN / SLOT_MIN
    return (week_min // SLOT_MIN + side) % WEEK_SLOTS, past if side else 1 - past


@compiled
def _pooled(slot: int) -> int:
    return WEEK_SLOTS + DAY_SLOTS * (slot >= SATURDAY_SLOT) + slot % DAY_SLOTS
