"""The clock that a room's week was learned by."""

from dataclasses import dataclass

from corrfl_stream.arrays import Ints
from corrfl_stream.local_week import WEEK_MIN, offset_min, week_minutes


@dataclass(frozen=True)
class WeekClock:
    zone: str = "UTC"
    shift_min: int = 0
    """Added to the zone's time, to stay in step with a week that was learned in another zone."""
    zone_assumed: bool = False
    """The week was learned by the room's own wall clock, whatever zone that is in."""

    def moved_to(self, zone: str | None, minute: int) -> "WeekClock":
        """The same week from `minute` on, with this zone's daylight saving."""
        if zone is None or (zone == self.zone and not self.zone_assumed):
            return self
        if self.zone_assumed:
            return WeekClock(zone)
        return WeekClock(zone, self.shift_min + offset_min(self.zone, minute) - offset_min(zone, minute))

    def minutes(self, start: int, count: int) -> Ints:
        """The minute of the week of each of `count` minutes."""
        local = week_minutes(self.zone, start, start + count)
        return (local + self.shift_min) % WEEK_MIN if self.shift_min else local
