"""What a site teaches other sites. No I/O.

A room's *fits* are its weights from motion, light and the like to CO₂. They reveal how much the room is used,
and two versions reveal what happened in between, so they stay on the site. What leaves is the *lesson*: the
merge of all the rooms' fits. It is made once, repeated unchanged, and replaced only if it is plainly wrong.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from corrfl_schemas.sensing import WEEK_MIN
from corrfl_schemas.sharing import Fit, RoomWeights
from corrfl_stream.air.sharing.fits import merge, to_fits, to_table

REVIEW_MIN = 4 * WEEK_MIN
FIRST_MINUTES = range(4, 60)
"""A room that has fits this many minutes after the site joined has learned them earlier, so they may go."""
WRONG_RATIO = 2.0
"""A lesson is plainly wrong if the rise of CO₂ that it predicts is off by this factor."""
SMALL_PPM = 20.0
"""This is added to both rises, so that two small ones never differ by that factor."""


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
        fits = offered if self._is_outdated_by(offered) else self.fits
        return replace(self, review_at=minute + (REVIEW_MIN if fits else WEEK_MIN), fits=fits)

    def _is_outdated_by(self, offered: tuple[Fit, ...]) -> bool:
        """Only the first of the offered fits is compared, which is the best."""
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
    """The rise of CO₂ that the fit predicts for a room in full and lasting use."""
    return sum(map(sum, fit.weights_ppm.values()))
