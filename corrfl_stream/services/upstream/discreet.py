"""What a site says by default: nothing whose content, size or time follows the use of a room. No I/O.

So it is given no room to look at. It sees only the clock, the rooms' names, the lesson and the troubles.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from corrfl_schemas.control import Roster
from corrfl_schemas.sharing import ANSWER_MIN, ROUND_MIN, Fit, RoomWeights
from corrfl_schemas.upstream import RoomUpdate
from corrfl_stream.services.upstream.lesson import WEEK_MIN

AGAIN_AFTER_MIN = (ANSWER_MIN, 2 * ANSWER_MIN)
"""Sites that start together have each other's lessons only a few minutes later."""


@dataclass
class Discreet:
    _listed_at: int = 0
    _unheard_since: int | None = None
    _tells_unheard: bool = False

    def troubles(self, minute: int, kinds: Collection[str]) -> set[str]:
        """A room that has never been heard may only be empty, and its first reading someone's arrival.

        So the trouble `sensors` is told once it has lasted a week, and is taken back only after whole weeks.
        """
        if self._unheard_since is not None and minute >= self._unheard_since + WEEK_MIN:
            self._tells_unheard, self._unheard_since = "sensors" in kinds, None
        if "sensors" not in kinds and not self._tells_unheard:
            self._unheard_since = None
        elif self._unheard_since is None or minute < self._unheard_since:  # The clock may go back.
            self._unheard_since = minute
        return set(kinds) - {"sensors"} | ({"sensors"} if self._tells_unheard else set())

    def updates(
        self, before: int, minute: int, rooms: Collection[str], lesson: tuple[Fit, ...], newly_listed: bool
    ) -> Iterator[RoomUpdate]:
        """Those that are due after the minute `before`. The lesson goes with the first room by name."""
        if newly_listed:
            self._listed_at = minute
        again = any(before < self._listed_at + wait_min <= minute for wait_min in AGAIN_AFTER_MIN)
        if not (newly_listed or again or minute // ROUND_MIN != before // ROUND_MIN):
            return
        for place, room in enumerate(sorted(rooms)):
            # A device joins the real roster when it first speaks, which for some is when somebody comes.
            roster = Roster(room=room, start=minute, groups={})
            # Every room asks, as the hour at which one stops follows from its readings.
            weights = RoomWeights(room=room, time=minute, fits=() if place else lesson, asks=True)
            yield RoomUpdate(room=room, start=minute, time=minute, roster=roster, estimator=weights)
