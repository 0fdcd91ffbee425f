"""What sensors send, and the forecasts made from it."""

from pydantic import ConfigDict, Field, StrictFloat

from corrfl_schemas.fields import Minute, Name, Versioned
from corrfl_schemas.limits import MAX_CHANNELS


class Reading(Versioned):
    """What one node measured. Only the first reading of a minute counts."""

    model_config = ConfigDict(extra="forbid")

    room: Name
    node: Name
    time: Minute
    values: dict[Name, StrictFloat] = Field(max_length=MAX_CHANNELS)
    """By channel. Empty in a progress mark, which says that nothing more will come up to this time."""


class Label(Versioned):
    """The room's CO₂, which every node learns to forecast."""

    model_config = ConfigDict(extra="forbid")

    room: Name
    time: Minute
    co2: StrictFloat | None
    """In ppm. Null in a progress mark."""


class Forecast(Versioned):
    """One node's forecast."""

    room: Name
    group: Name
    node: Name
    time: Minute
    """When it was made."""
    horizon_min: int
    co2: float
    """In ppm, at `time` plus the horizon."""
    age_min: int = Field(ge=0, lt=2**31)
    """How old the newest reading or label behind it was, whichever is older."""
    seq: int
    """Counts the group's forecasts from 1."""


class RoomForecast(Versioned):
    """The forecasts of the groups that are up, combined. This is what a ventilation controller reads."""

    room: Name
    time: Minute
    """When it was made."""
    horizon_min: int
    co2: float
    """In ppm, at `time` plus the horizon."""
    sources: tuple[Name, ...]
    """The groups behind it."""
    age_min: int
    """The greatest age among its sources."""
    simulated: bool = False
