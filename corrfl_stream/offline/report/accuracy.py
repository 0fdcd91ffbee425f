"""Forecasts against the readings that followed, beside the last value on the same minutes."""

from dataclasses import dataclass

import numpy as np

from corrfl_producers.room import Series
from corrfl_schemas.outlook import AHEAD_MIN, Outlooks
from corrfl_stream.arrays import Floats, Ints
from corrfl_stream.offline.report.contest import measured_ppm


@dataclass(frozen=True)
class Accuracy:
    ahead_min: int
    count: int
    mae_ppm: float
    last_value_ppm: float
    """The error of assuming that CO₂ stays as it is."""
    in_band: float


def accuracies(outlooks: Outlooks, labels: Series) -> list[Accuracy]:
    """Of the outlooks that rest on a reading, at each horizon at which any could be checked."""
    now, made = measured_ppm(outlooks), []
    for column, ahead_min in enumerate(AHEAD_MIN[1:], 1):
        truth = readings_at(labels, outlooks.minutes + ahead_min)
        if (scored := np.isfinite(truth + now)).any():
            (co2, low, high), truth = outlooks.ahead[scored, column].T, truth[scored]
            mae_ppm, last_value_ppm = (float(np.abs(guess - truth).mean()) for guess in (co2, now[scored]))
            in_band = float(np.mean((low <= truth) & (truth <= high)))
            made.append(Accuracy(ahead_min, len(truth), mae_ppm, last_value_ppm, in_band))
    return made


def readings_at(labels: Series, minutes: Ints) -> Floats:
    """NaN where none was taken in that very minute."""
    rows = np.minimum(labels.minutes.searchsorted(minutes), len(labels.minutes) - 1)
    return np.where(labels.minutes[rows] == minutes, labels.values[rows, 0], np.nan)
