"""The messages by which rooms share weights. Each sends its own, and one that asks gets the others'."""

from typing import Annotated, Literal

from pydantic import Field

from corrfl_schemas.control import Pool
from corrfl_schemas.fields import Count, Minute, Name, Part, Versioned

ROUND_MIN = 360
"""A room sends as it starts, and then at every multiple of this many minutes."""
ANSWER_MIN = 5
"""An answer takes effect this long after it was asked for, which is time enough for it to arrive."""
MAX_FITS = 8
MAX_RISE_PPM = 2000.0

Sign = Literal["presence", "light", "sound", "warmth"]
Rise = Annotated[float, Field(ge=0, le=MAX_RISE_PPM)]


def next_round(minute: int) -> int:
    """Return when a room that sends at this minute sends next. It has its answer by then."""
    return ((minute + ANSWER_MIN) // ROUND_MIN + 1) * ROUND_MIN


class Fit(Part):
    """How far CO₂ rises above outdoor air, from one set of signs of use."""

    weights_ppm: dict[Sign, tuple[Rise, Rise, Rise, Rise]] = Field(min_length=1)
    """The weight of each sign's four leaky integrals, whose half-lives are 5, 20, 60 and 180 minutes."""
    empty_ppm: Rise
    """The rise with no sign of use."""
    miss_ppm: Rise
    """The root mean square of what the fit leaves unexplained."""


class Replayed(Part):
    """A room's place in a replay. Its answer must not depend on which room happens to be ahead."""

    pool: Pool
    start: Minute
    end: Minute
    waits: bool
    """Whether it waits for the answer, which then waits for every other room of the pool."""


class RoomWeights(Versioned):
    """The weights that one room has learned. They hold no reading, and no level of CO₂."""

    room: Name
    time: Minute
    """The weights rest only on minutes before this one."""
    fits: tuple[Fit, ...] = Field(max_length=MAX_FITS)
    """This is empty until the room has learned enough to share."""
    asks: bool
    """Whether it wants shared weights: it has no CO₂ sensor, or has not had one for long."""
    simulated: bool = False
    replayed: Replayed | None = None


class SharedWeights(Versioned):
    """The answer to one room, from the other rooms' weights."""

    room: Name
    time: Minute
    """The minute at which it takes effect."""
    fits: tuple[Fit, ...] = Field(max_length=MAX_FITS)
    """This is empty until some other room has learned enough to share."""
    teachers: Count
    """How many rooms it comes from."""
