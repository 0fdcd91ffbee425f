"""What a room teaches other sites. No I/O.

A room's fits move with every hour in which it is used, so two copies of them show what happened in between.
Its *lesson* is the one copy that may leave the site. It rests on a week or more, and is then repeated as it
is. It is replaced only if it has become plainly wrong, so that a lesson which stays the same shows nothing.
"""

from dataclasses import dataclass, replace

from corrfl_schemas.sharing import Fit, RoomWeights

WEEK_MIN = 7 * 1440
REVIEW_MIN = 4 * WEEK_MIN
FIRST_MIN = 60
"""A fit takes a day of readings. So one that a room has this soon is from before it joined."""
WRONG_RATIO = 2.0
SMALL_PPM = 20.0
"""It is added to both rises that are compared, so that two small ones never differ by that ratio."""


@dataclass(frozen=True)
class Lesson:
    joined_at: int
    review_at: int
    fits: tuple[Fit, ...]

    @classmethod
    def start(cls, minute: int) -> "Lesson":
        """For a room that has just been listed. When it is first heard may depend on its use."""
        return cls(minute, minute + WEEK_MIN, ())

    def after(self, minute: int, weights: RoomWeights | None) -> "Lesson":
        """The lesson at this minute, given the room's newest weights."""
        if weights and weights.fits and not self.fits and minute < self.joined_at + FIRST_MIN:
            return Lesson(self.joined_at, minute + REVIEW_MIN, weights.fits)
        if minute < self.review_at:
            return self
        # A room that still asks has had only a few days of readings, and its fits would show those.
        offered = weights.fits if weights and not weights.asks else ()
        fits = offered if self._gives_way_to(offered) else self.fits
        return replace(self, review_at=minute + (REVIEW_MIN if fits else WEEK_MIN), fits=fits)

    def _gives_way_to(self, offered: tuple[Fit, ...]) -> bool:
        """The first of a room's fits is its best, and stands for all."""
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
