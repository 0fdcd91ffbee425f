"""How rooms teach each other: each sends what its cues say of CO₂, and one that asks gets the others'."""

from typing import Annotated, Literal

from pydantic import Field

from corrfl_schemas.control import Pool
from corrfl_schemas.fields import Count, Minute, Name, Part, Versioned

ROUND_MIN = 360
"""A room sends as it starts, and then at every multiple of this many minutes."""
ANSWER_MIN = 5
"""An answer takes effect this long after it was asked for, which is time enough for it to arrive."""
MAX_FITS = 16
MAX_WEIGHT = 1e4

Cue = Literal["motion", "people", "light", "sound", "temperature", "vapour", "voc", "eco2"]


class Fit(Part):
    """The rise in CO₂ from one set of cues."""

    cues: tuple[Cue, ...] = Field(min_length=1, max_length=8)
    weights: tuple[Annotated[float, Field(ge=-MAX_WEIGHT, le=MAX_WEIGHT)], ...] = Field(max_length=40)


class Replayed(Part):
    """A room's place in a replay. Its answer must not depend on which room happens to be ahead."""

    pool: Pool
    start: Minute
    end: Minute
    waits: bool
    """Whether it waits for the answer, which then waits for every other room of the pool."""


class RoomWeights(Versioned):
    """From one room. It holds no reading, and no level of CO₂."""

    room: Name
    time: Minute
    """It rests only on minutes before this one."""
    fits: tuple[Fit, ...] = Field(max_length=MAX_FITS)
    """Empty while the room has nothing to teach."""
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
    """Empty while no room has anything to teach."""
    teachers: Count
    """How many rooms it comes from."""
