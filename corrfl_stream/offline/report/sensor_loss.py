"""What the death of a room's CO₂ sensor costs, from days on which its readings are withheld."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from corrfl_producers.room import Room
from corrfl_stream.offline.outlooks import outlook_of
from corrfl_stream.offline.report.accuracy import readings_at
from corrfl_stream.settings.outlook import Ventilation

STARTS = (0.55, 0.65, 0.75, 0.85)
"""Shares of a room's readings, not of its span, so that no loss begins in a gap in the data."""
LOSS_MIN = 1440
LEAST_DAYS = 3


@dataclass(frozen=True)
class DaysWithoutSensor:
    days: list[pd.DataFrame]
    """By minute: the withheld `truth` or NaN, `estimate`, `low`, `high`, `hold` and `ventilate`."""
    estimate_ppm: float
    hold_ppm: float
    """Mean absolute errors. `hold` is the last reading before the loss."""
    in_band: float
    high_readings: int
    """Those withheld that were at or over the threshold."""
    high_ventilated: float
    high_held: float
    """The share of them at which `ventilate` was on, and at which `hold` was over the threshold too."""
    low_ventilated: float
    """The share of the other withheld readings at which `ventilate` was on. NaN if there were none."""


def lose_sensor(room: Room, ventilation: Ventilation, threshold_ppm: float) -> DaysWithoutSensor | None:
    """None where there is too little data to try it."""
    if len(room.labels.minutes) * room.labels.interval_min < LEAST_DAYS * 1440:
        return None
    days = [_day(room, ventilation, int(len(room.labels.minutes) * share)) for share in STARTS]
    scored = pd.concat(days).dropna()
    if scored.empty:
        return None
    high = scored[scored["truth"] >= threshold_ppm]
    return DaysWithoutSensor(
        days,
        float((scored["estimate"] - scored["truth"]).abs().mean()),
        float((scored["hold"] - scored["truth"]).abs().mean()),
        float(scored["truth"].between(scored["low"], scored["high"]).mean()),
        len(high),
        float(high["ventilate"].mean()),
        float((high["hold"] >= threshold_ppm).mean()),
        float(scored["ventilate"][scored["truth"] < threshold_ppm].mean()),
    )


def _day(room: Room, ventilation: Ventilation, first_row: int) -> pd.DataFrame:
    start = int(room.labels.minutes[first_row])
    outlooks, _ = outlook_of(room, ventilation, [(start, start + LOSS_MIN)], until=start + LOSS_MIN)
    lost = outlooks.part(slice(int(np.searchsorted(outlooks.minutes, start)), None))
    return pd.DataFrame(lost.ahead[:, 0], lost.minutes, ["estimate", "low", "high"]).assign(
        truth=readings_at(room.labels, lost.minutes),
        hold=room.labels.values[first_row - 1, 0],
        ventilate=lost.ventilate,
    )
