"""What a site teaches other sites. No I/O.

A room's fits show how much it is used, and two copies of them show what happened in between. So they stay on
the site. Its *lesson* is the merge of all its rooms' fits, which is made once and then repeated
as it is. It is replaced only if it has become plainly wrong, so a lesson that stays the same shows nothing.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from corrfl_schemas.sharing import Fit, RoomWeights
from corrfl_stream.air.sharing.fits import merge, to_fits, to_table

WEEK_MIN = 7 * 1440
REVIEW_MIN = 4 * WEEK_MIN
FIRST_MINUTES = range(4, 60)
"""A room that teaches this soon has learned before the site joined."""
WRONG_RATIO = 2.0
SMALL_PPM = 20.0
"""It is added to both rises that are compared, so that two small ones never differ by that ratio."""


def merged(tables: Sequence[Collection[Fit]]) -> tuple[Fit, ...]:
    return to_fits(merge(np.array([to_table(fits) for fits in tables]))) if tables else ()


@dataclass(frozen=True)
class Lesson:
    joined_at: int
    review_at: int
    fits: tuple[Fit, ...]

    @classmethod
    def start(cls, minute: int) -> "Lesson":
        return cls(minute, minute + WEEK_MIN, ())

    def after(self, minute: int, rooms: Collection[RoomWeights]) -> "Lesson":
        """The lesson at this minute, given the newest weights of the site's rooms."""
        if self.review_at > minute + REVIEW_MIN:
            # The clock has gone back. The wait begins again, or it would last for as long as the jump.
            return replace(self, review_at=minute + (REVIEW_MIN if self.fits else WEEK_MIN))
        # A room that still asks has had only a few days of readings, and its fits would show those.
        teachers = [room.fits for room in rooms if room.fits and not room.asks]
        if teachers and not self.fits and minute - self.joined_at in FIRST_MINUTES:
            return Lesson(self.joined_at, minute + REVIEW_MIN, merged(teachers))
        if minute < self.review_at:
            return self
        offered = merged(teachers)
        fits = offered if self._gives_way_to(offered) else self.fits
        return replace(self, review_at=minute + (REVIEW_MIN if fits else WEEK_MIN), fits=fits)

    def _gives_way_to(self, offered: tuple[Fit, ...]) -> bool:
        """The first of the fits is the best, and stands for all."""
        if not offered:
            return False
        signs = offered[0].weights_ppm.keys()
        taught = next((fit for fit in self.fits if fit.weights_ppm.keys() == signs), None)
        if not taught:
            return True
        ratio = (_rise_ppm(offered[0]) + SMALL_PPM) / (_rise_ppm(taught) + SMALL_PPM)
        # Light, sound and warmth go on in an empty room, so their weights fall in a long holiday.
        return ratio > WRONG_RATIO or (ratio < 1 / WRONG_RATIO and "presence" in signs)


def _rise_ppm(fit: Fit) -> float:
    """What it makes of a room in full and lasting use."""
    return sum(map(sum, fit.weights_ppm.values()))
