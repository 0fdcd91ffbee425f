"""A room's floor, and how far CO₂ usually lies above it in each hour of the local week.

`lows` is a ring with the lowest smoothed CO₂ of each six hours of readings, for a week. `hours` has, for each
hour of the week, the minutes SEEN and the TOTAL of the log of the rise over them.
"""

import math

import numpy as np

from corrfl_schemas.sensing import DAY_MIN, WEEK_MIN
from corrfl_stream.arrays import Floats
from corrfl_stream.compiled import compiled

HOURS = 168
SEEN, TOTAL = range(2)
SOFT_PPM = 40.0
"""Rises are averaged as log(rise + this), which is near their median: one crowded day counts for little."""
FIRST_FLOOR_PPM = 450.0
FLOOR_BLOCKS, BLOCK_MIN = 28, 360


@compiled
def note_low(lows: Floats, learned_min: float, weight_min: float, ppm: float) -> None:
    """Take in the level of the `weight_min` minutes that follow `learned_min`."""
    block = int((learned_min + weight_min) // BLOCK_MIN)
    is_new = block != learned_min // BLOCK_MIN
    lows[block % FLOOR_BLOCKS] = ppm if is_new else min(lows[block % FLOOR_BLOCKS], ppm)


@compiled
def floor_ppm(lows: Floats, learned_min: float) -> float:
    """The level of the empty room: the second lowest of a week's six-hour lows.

    Sensors differ by hundreds of ppm here. One that has not seen a night yet may not have seen its floor.
    """
    lowest = second = math.inf
    for low in lows:
        lowest, second = min(lowest, low), min(second, max(lowest, low))
    return second if learned_min > DAY_MIN else min(lowest, FIRST_FLOOR_PPM)


@compiled
def learn(hours: Floats, week_min: int, rise_ppm: float, weight_min: float) -> None:
    hours[SEEN, week_min // 60] += weight_min
    hours[TOTAL, week_min // 60] += weight_min * math.log(max(rise_ppm, 0) + SOFT_PPM)


def usual_rises(hours: Floats) -> Floats:
    """The usual rise, by hour. Until an hour has come round often, it leans on that hour of like days."""
    seen, total = hours.reshape(2, 7, 24) / 60
    if not seen.any():
        return np.zeros(HOURS)
    any_day = (total.sum(axis=0) + 0.1 * total.sum() / seen.sum()) / (seen.sum(axis=0) + 0.1)
    logs = np.empty((7, 24))
    for days in (slice(0, 5), slice(5, 7)):
        like_days = (total[days].sum(axis=0) + 0.3 * any_day) / (seen[days].sum(axis=0) + 0.3)
        logs[days] = (total[days] + 2 * like_days) / (seen[days] + 2)
    return np.exp(logs.ravel()) - SOFT_PPM


@compiled
def usual_rise(rises: Floats, week_min: int) -> float:
    """The usual rise at this minute, interpolated between the middles of two hours."""
    hour, past_min = divmod(week_min + WEEK_MIN - 30, 60)
    return float(rises[hour % HOURS] * (60 - past_min) + rises[(hour + 1) % HOURS] * past_min) / 60
