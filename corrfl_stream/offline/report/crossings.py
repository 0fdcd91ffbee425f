"""How early an alarm warns that CO₂ will cross a threshold, and how often it misses or is wrong."""

from dataclasses import dataclass

import numpy as np

from corrfl_producers.room import Series
from corrfl_stream.learning.arrays import Floats, Ints
from corrfl_stream.roles.core.timing import SILENT_INTERVALS

CALM_MIN = 30
"""CO₂ must have been under the threshold this long for a rise to be a new crossing."""


@dataclass(frozen=True)
class Warnings:
    crossings: Ints
    """The minute of each."""
    lead_min: Ints
    """For each crossing, how long before it the alarm first went off; 0 for a miss."""
    false_alarms: Ints
    """The first minute of each."""

    @property
    def warned(self) -> int:
        return int(np.count_nonzero(self.lead_min))

    @property
    def median_lead_min(self) -> float | None:
        """Among the crossings that were warned of."""
        return float(np.median(self.lead_min[self.lead_min > 0])) if self.warned else None


def window_min(horizon_min: int) -> int:
    """An alarm is right if the crossing follows within this time."""
    return max(CALM_MIN, 2 * horizon_min)


def judge(labels: Series, threshold_ppm: float, alarms: Ints, horizon_min: int) -> Warnings:
    """`alarms` are the sorted minutes at which the alarm was on."""
    minutes, reach_min = labels.minutes, window_min(horizon_min)
    gap_min = SILENT_INTERVALS * labels.interval_min
    high = labels.values[:, 0] >= threshold_ppm
    over = minutes[high]
    # CO₂ that is high after a gap in the data was not seen to cross.
    seen = np.diff(minutes, prepend=minutes[0] - gap_min - 1)[high] <= gap_min
    crossings = over[seen & (_since(over, over - 1) >= CALM_MIN)]
    # While CO₂ is high, or just was, an alarm tells nothing new.
    alarms = alarms[_since(over, alarms) >= CALM_MIN]
    until_alarm = _until(alarms, crossings - reach_min)
    lead_min = np.maximum(reach_min - until_alarm, 0).astype(np.int64)
    gaps = minutes[np.diff(minutes, append=minutes[-1] + gap_min + 1) > gap_min]
    wrong = alarms[
        (_until(over, alarms) > reach_min) & (_until(gaps, alarms - gap_min) > reach_min + gap_min)
    ]
    return Warnings(crossings, lead_min, wrong[_since(wrong, wrong - 1) >= CALM_MIN])


def _since(events: Ints, minutes: Ints) -> Floats:
    """Minutes from the last event at or before each minute; infinite if there is none."""
    last: Floats = np.append(-np.inf, events)[events.searchsorted(minutes, side="right")]
    return minutes - last


def _until(events: Ints, minutes: Ints) -> Floats:
    """Minutes to the first event at or after each minute; infinite if there is none."""
    first: Floats = np.append(events, np.inf)[events.searchsorted(minutes)]
    return first - minutes
