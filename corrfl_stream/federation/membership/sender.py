"""What a live device has lately sent: how often, and which channels."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median_low

import numpy as np

from corrfl_schemas.blocks import Labels, Readings
from corrfl_schemas.limits import MAX_CHANNELS, MAX_INTERVAL_MIN

ENOUGH = 3
"""Readings of a node, or of a channel, before it is believed to be there."""
KEPT_MINUTES = 16
STEADY_GAPS = 8
LOST_CHANNEL_MIN = 1440
"""A node goes on without a channel at once. It changes its group only when the channel has stayed away."""


def measured(block: Readings | Labels) -> list[int]:
    """The minutes of its rows that are not progress marks."""
    empty = np.isnan(block.co2) if isinstance(block, Labels) else np.isnan(block.values).all(axis=1)
    minutes: list[int] = block.minutes[~empty].tolist()
    return minutes


@dataclass
class Sender:
    first: int | None = None
    minutes: list[int] = field(default_factory=list)
    """Of its newest readings, rising."""
    channels: dict[str, list[int]] = field(default_factory=dict)
    """Each channel's newest minutes."""
    heard_s: float = 0

    def note(self, block: Readings | Labels, now_s: float) -> None:
        if not (minutes := measured(block)):
            return
        self.first = min(minutes if self.first is None else [self.first, *minutes])
        self.minutes, self.heard_s = sorted({*self.minutes, *minutes})[-KEPT_MINUTES:], now_s
        if isinstance(block, Readings):
            stamps = block.minutes.tolist()
            for channel, values in zip(block.channels, block.values.T.tolist(), strict=True):
                if reported := [minute for minute, x in zip(stamps, values, strict=True) if x == x]:
                    self.channels[channel] = sorted({*self.channels.get(channel, ()), *reported})[-ENOUGH:]
            if len(self.channels) > 2 * MAX_CHANNELS:
                self.channels = dict(sorted(self.channels.items(), key=lambda c: c[1])[-2 * MAX_CHANNELS :])

    @property
    def gaps_min(self) -> list[int]:
        return [later - earlier for earlier, later in pairwise(self.minutes)]

    @property
    def usual_interval_min(self) -> int:
        return min(median_low(self.gaps_min or [1]), MAX_INTERVAL_MIN)

    def interval_min(self, listed_min: int) -> int:
        """The interval that it keeps now. One gap, or a lost reading here and there, does not change it."""
        gaps = self.gaps_min[-STEADY_GAPS:]
        if len(gaps) >= 2:
            # Until this is known, forecasts stop between its readings. So two like gaps are enough.
            shorter, longer = sorted(gaps[-2:])
            if shorter > 2 * listed_min and longer <= min(1.5 * shorter, 2 * MAX_INTERVAL_MIN):
                return min(shorter, MAX_INTERVAL_MIN)
        over, under = (
            sum(gap > 1.25 * listed_min for gap in gaps),
            sum(gap < 0.8 * listed_min for gap in gaps),
        )
        return min(median_low(gaps), MAX_INTERVAL_MIN) if max(over, under) >= STEADY_GAPS - 1 else listed_min

    def channels_now(self, listed: Sequence[str]) -> tuple[str, ...]:
        """Those listed, with what it has gained, and without what it has lost."""
        if not self.minutes or self.first is None:
            return tuple(listed)
        newest = self.minutes[-1]
        last = {channel: self.channels.get(channel, [self.first])[-1] for channel in listed}
        kept = {c for c, at in last.items() if at >= self.minutes[0] or newest - at <= LOST_CHANNEL_MIN}
        steady = {
            channel
            for channel, minutes in self.channels.items()
            if len(minutes) == ENOUGH and newest - minutes[0] <= ENOUGH * MAX_INTERVAL_MIN
        }
        for channels in (kept | steady, steady):
            if 0 < len(channels) <= MAX_CHANNELS:
                return tuple(listed) if channels == set(listed) else tuple(sorted(channels))
        return tuple(listed)
