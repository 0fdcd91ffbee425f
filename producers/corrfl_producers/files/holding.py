"""Filling in the readings of a source that writes a row only when a value changes."""

import numpy as np
from numpy.typing import NDArray

from corrfl_producers.room import Samples, first_of_each_minute, nearest_minute
from corrfl_schemas.fields import minute_at
from corrfl_schemas.limits import MAX_INTERVAL_MIN

MIN_STEPS_FOR_AN_INTERVAL = 5
MIN_HOURLY_MEANS = 6
LONG_HOLD_H = 6


def hold(changes: dict[str, Samples], end_s: int) -> dict[str, Samples]:
    """Repeat each of a node's values at every report, until it changes or becomes NaN.

    A node that reports every five minutes is filled every five, so that no reading is made up.
    """
    last_min = minute_at(end_s)
    step_min = _report_interval_min(list(changes.values()))
    reports = _report_minutes(list(changes.values()), step_min, last_min)
    held = {}
    for channel, readings in changes.items():
        # Labels are scored, so CO₂ keeps its own interval beside a motion sensor that has none.
        own_min = _report_interval_min([readings]) if channel == "co2" else step_min
        minutes = _report_minutes([readings], own_min, last_min) if own_min > step_min else reports
        earlier = np.searchsorted(nearest_minute(readings.seconds), minutes) - 1
        values = np.where(earlier >= 0, readings.values[earlier], np.nan)
        changed_at, changed_to = first_of_each_minute(readings)
        values[np.isin(minutes, nearest_minute(readings.seconds[np.isnan(readings.values)]))] = np.nan
        values[np.searchsorted(minutes, changed_at)] = changed_to
        held[channel] = Samples(minutes * 60, values)
    return held


def longest_hold_s(readings: Samples, end_s: int) -> int:
    return int(np.diff(readings.seconds, append=end_s)[~np.isnan(readings.values)].max(initial=0))


def leading_hourly_means(readings: Samples) -> int:
    """How many rows at the start are Home Assistant's long-term statistics, kept for purged history.

    Each is the mean of the hour that it opens, so it knows the future.
    """
    count = int((readings.seconds % 3600 != 0).argmax())
    return count if count >= MIN_HOURLY_MEANS and not _is_switch(readings) else 0


def _is_switch(readings: Samples) -> bool:
    return bool(np.isin(readings.values[~np.isnan(readings.values)], (0, 1)).all())


def _report_interval_min(channels: list[Samples]) -> int:
    """The commonest step between changes, if nearly every step is a multiple of it. Otherwise a minute."""
    steps_s = np.concatenate([np.diff(c.seconds[~np.isnan(c.values)]) for c in channels])
    steps_s = steps_s[steps_s > 0]
    short = nearest_minute(steps_s[steps_s < MAX_INTERVAL_MIN * 60 + 30])
    if len(short) < MIN_STEPS_FOR_AN_INTERVAL or all(map(_is_switch, channels)):
        return 1
    step_min = max(1, int(np.bincount(short).argmax()))
    beats = steps_s / (step_min * 60)
    on_beat = (np.abs(beats - beats.round()) * step_min * 60 <= 20 + 2 * step_min) & (beats > 0.5)
    return step_min if on_beat.mean() >= 0.9 else 1


def _report_minutes(channels: list[Samples], step_min: int, last_min: int) -> NDArray[np.int64]:
    changed = np.unique(np.concatenate([nearest_minute(c.seconds) for c in channels]))
    # A change that comes a little late is that interval's report, not a further one.
    free_min = np.append(np.diff(changed) - (step_min - 1) // 2, last_min + 1 - changed[-1])
    counts = np.maximum(1, -(-free_min // step_min))
    beats = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.asarray(np.repeat(changed, counts) + beats * step_min, dtype=np.int64)
