"""What a site sends by default: nothing whose content, size or timing depends on a room's use. No I/O.

To ensure that, this code is never given a room. It sees only the clock, the rooms' names, the site's lesson
and its troubles.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from corrfl_schemas.control import Roster
from corrfl_schemas.sensing import WEEK_MIN
from corrfl_schemas.sharing import ANSWER_MIN, ROUND_MIN, Fit, RoomWeights
from corrfl_schemas.upstream import RoomUpdate

AGAIN_AFTER_MIN = (ANSWER_MIN, 2 * ANSWER_MIN)
"""It asks again this long after joining, since sites that start together have no lessons for it at first."""


@dataclass
class Discreet:
    _listed_at: int = 0
    _unheard_since: int | None = None
    _tells_unheard: bool = False

    def troubles(self, minute: int, kinds: Collection[str]) -> set[str]:
        """The kinds of trouble that may be reported.

        `sensors` means that a room has never been heard. That room may just be empty, and its first reading
        would reveal an arrival. So this kind is reported after a week, and withdrawn only after whole weeks.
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
        """The updates that have come due since the minute `before`. The first room's carries the lesson."""
        if newly_listed:
            self._listed_at = minute
        again = any(before < self._listed_at + wait_min <= minute for wait_min in AGAIN_AFTER_MIN)
        if not (newly_listed or again or minute // ROUND_MIN != before // ROUND_MIN):
            return
        for place, room in enumerate(sorted(rooms)):
            # The roster is empty. Some devices first speak, and so join, only when somebody arrives.
            roster = Roster(room=room, start=minute, groups={})
            # Every room always asks, since the time at which it stopped would depend on its readings.
            weights = RoomWeights(room=room, time=minute, fits=() if place else lesson, asks=True)
            yield RoomUpdate(room=room, start=minute, time=minute, roster=roster, estimator=weights)
