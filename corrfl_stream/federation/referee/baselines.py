"""What a user would do without an estimator: hold the last reading, or take the usual level for the hour."""

from dataclasses import dataclass

import numpy as np

from corrfl_schemas.sensing import DAY_MIN
from corrfl_stream.arrays import Floats, Ints
from corrfl_stream.local_week import WEEKEND_MIN, week_minutes

FADE_MIN = 90


def _hours(zone: str, minutes: Ints) -> Ints:
    """The hour of the day, plus 24 at the weekend."""
    week_min: Ints = week_minutes(zone, int(minutes[0]), int(minutes[-1]) + 1)[minutes - minutes[0]]
    return week_min % DAY_MIN // 60 + 24 * (week_min >= WEEKEND_MIN)


@dataclass
class Baselines:
    zone: str
    last_minute: int
    last_ppm: float
    medians: list[float]
    """By hour, of weekdays and then of weekends."""

    @classmethod
    def of(cls, zone: str, minutes: Ints, co2: Floats) -> "Baselines":
        """From all the readings before the sensor was lost."""
        hours, overall = _hours(zone, minutes), np.median(co2)
        by_hour = (co2[hours == hour] for hour in range(48))
        medians = [float(np.median(own) if len(own) else overall) for own in by_hour]
        return cls(zone, int(minutes[-1]), float(co2[-1]), medians)

    def at(self, minutes: Ints) -> dict[str, Floats]:
        """`usual` starts from the last reading, and its offset from that fades."""
        usual = np.array(self.medians)[_hours(self.zone, np.append(self.last_minute, minutes))]
        offset = (self.last_ppm - usual[0]) * np.exp((self.last_minute - minutes) / FADE_MIN)
        return {"hold": np.full(len(minutes), self.last_ppm), "usual": usual[1:] + offset}
