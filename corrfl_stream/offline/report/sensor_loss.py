"""What the death of a room's CO₂ sensor costs, from days on which its readings are withheld."""

from dataclasses import dataclass

import pandas as pd

from corrfl_producers.room import Room
from corrfl_schemas.outlook import Outlooks
from corrfl_schemas.sensing import DAY_MIN
from corrfl_stream.offline.outlooks import outlooks_without_co2
from corrfl_stream.offline.report.contest import readings_at
from corrfl_stream.offline.report.sensors import covered_min
from corrfl_stream.settings.outlook import Ventilation

STARTS = (0.55, 0.65, 0.75, 0.85)
"""Where the losses begin, as fractions of a room's readings, so that none begins in a gap."""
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
    """The number of withheld readings at or over the threshold."""
    high_ventilated: float
    high_held: float
    """The share of them at which `ventilate` was on, and at which `hold` was over the threshold too."""
    low_ventilated: float
    """The share of the other withheld readings at which `ventilate` was on. NaN if there were none."""

    @property
    def highest_day(self) -> pd.DataFrame:
        return max((day for day in self.days if day["truth"].count()), key=lambda day: day["truth"].max())

    @property
    def highest_minute(self) -> int:
        """The minute of the highest withheld reading."""
        return int(self.highest_day.index[int(self.highest_day["truth"].argmax())])


def lose_sensor(room: Room, ventilation: Ventilation, threshold_ppm: float) -> DaysWithoutSensor | None:
    """Withhold the CO₂ on four days, one at a time. It returns None if there is too little data."""
    if covered_min(room).sum() < LEAST_DAYS * DAY_MIN:
        return None
    rows = [int(len(room.labels.minutes) * share) for share in STARTS]
    losses = [(start, start + DAY_MIN) for start in room.labels.minutes[rows].tolist()]
    lost = outlooks_without_co2(room, ventilation, losses)
    days = [_day(room, outlooks, row) for outlooks, row in zip(lost, rows, strict=True)]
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


def _day(room: Room, lost: Outlooks, first_row: int) -> pd.DataFrame:
    return pd.DataFrame(lost.ahead[:, 0], lost.minutes, ["estimate", "low", "high"]).assign(
        truth=readings_at(room.labels, lost.minutes),
        hold=room.labels.values[first_row - 1, 0],
        ventilate=lost.ventilate,
    )
