"""How the wall clock moves a live room's outlook on when its inputs do not."""

from dataclasses import dataclass

from corrfl_stream.roles.core.timing import LATENESS_S, Moment

BEHIND_MIN = 3
"""Inputs further behind the clock than this may be a backlog, or history that is still being sent."""
FILL_MIN = 60
"""Of a silence that is already past, only the first and the last hour get outlooks."""


@dataclass
class ClockFollower:
    behind_min: int = 0
    """How far the inputs were behind the clock when they last gained on it, or 0 if they are not."""
    since_s: float = 0
    """When that was."""

    def due(self, lead: int, moment: Moment) -> int:
        """The clock closes the minutes before this one. `lead` is how far the foremost input has come.

        Closing a minute makes its readings late, so inputs that are gaining on the clock are waited for.
        """
        if moment.clock_min is None or not moment.caught_up:
            return 0
        # A reading is stamped with the nearest minute, and then has a minute to arrive.
        due = moment.clock_min - 1
        if (behind_min := due - lead) <= BEHIND_MIN:
            self.behind_min = 0
            return due
        if not self.behind_min or behind_min < self.behind_min - 1:
            self.behind_min, self.since_s = behind_min, moment.now_s
        return due if moment.now_s - self.since_s > LATENESS_S else 0


def next_run(frontier: int, until: int, last_input: int, next_input: int, clock_min: int) -> tuple[int, int]:
    """The range of the next minutes to get outlooks, from `frontier` to `until`. It may be none."""
    recent = clock_min - FILL_MIN
    start = frontier if frontier <= last_input + FILL_MIN else max(frontier, min(next_input, recent, until))
    if start >= recent:
        return start, until
    return start, min(until, (start if start == next_input else last_input) + FILL_MIN + 1)
