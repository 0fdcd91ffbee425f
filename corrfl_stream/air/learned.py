"""What a room's outlook has learned, and the clock that it learned the week by."""

from copy import deepcopy
from dataclasses import dataclass, replace

from corrfl_stream.air.choices import RoomChoices
from corrfl_stream.air.estimate import estimator, week
from corrfl_stream.air.forecast import warner
from corrfl_stream.air.sharing import borrower
from corrfl_stream.learning.arrays import Ints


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
        return WeekClock(
            zone, self.shift_min + week.offset_min(self.zone, minute) - week.offset_min(zone, minute)
        )

    def minutes(self, start: int, stop: int) -> Ints:
        local = week.week_minutes(self.zone, start, stop)
        return (local + self.shift_min) % week.WEEK_MIN if self.shift_min else local


@dataclass
class LearnedOutlook:
    estimator: estimator.LearnedEstimator
    warner: warner.LearnedWarner | None
    clock: WeekClock
    borrower: borrower.LearnedBorrower

    @classmethod
    def nothing(cls, choices: RoomChoices) -> "LearnedOutlook":
        clock = WeekClock(choices.zone or "UTC", 0, choices.zone_assumed)
        return cls(estimator.LearnedEstimator(), None, clock, borrower.LearnedBorrower())

    def for_room(self, choices: RoomChoices, replayed: bool) -> "LearnedOutlook":
        """A copy to start a room from. A week that has no place on its clock is left out, not shifted."""
        copy = deepcopy(self)
        if self.clock.zone_assumed and not choices.zone and not replayed:
            return LearnedOutlook(copy.estimator.without_week(), None, WeekClock(), copy.borrower)
        if choices.zone_assumed:
            return replace(copy, clock=replace(self.clock, zone="UTC", zone_assumed=True))
        return copy
