"""The messages that sensors send, and the forecasts made from them."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field, Strict

from corrfl_schemas.fields import Count, HeldMinutes, Minute, Minutes, Name, Number, Ppm, Versioned
from corrfl_schemas.limits import MAX_CHANNELS, MAX_GROUPS, MAX_HORIZON_MIN, MAX_LABEL_SENSORS

Measured = Annotated[Number, Strict()]
Horizon = Annotated[int, Field(ge=1, le=MAX_HORIZON_MIN)]


class Reading(Versioned):
    """What one node measured. Only the first reading of a minute counts."""

    model_config = ConfigDict(extra="forbid")

    room: Name
    node: Name
    time: Minute
    values: dict[Name, Measured] = Field(max_length=MAX_CHANNELS)
    """The values by channel. A reading with none is a progress mark: nothing more will come up to its time.
    """
    held_min: HeldMinutes = 0
    """For a sender that repeats a device's last values: how many minutes before `time` the device spoke.
    Null if that is not known."""


class Label(Versioned):
    """The room's CO₂, which every node learns to forecast."""

    model_config = ConfigDict(extra="forbid")

    room: Name
    time: Minute
    co2: Measured | None
    """In ppm. Null in a progress mark."""
    sensors: dict[Name, Measured | Literal["offline"] | None] = Field(
        default_factory=dict, max_length=MAX_LABEL_SENSORS
    )
    """Optional: by node, the preferred first, the CO₂ that it measured in this minute, or null if it did not.
    The outlook then goes by these, and `co2` is taken to be the one that was chosen from them."""


class Forecast(Versioned):
    """One node's forecast."""

    room: Name
    group: Name
    node: Name
    time: Minute
    """When it was made."""
    horizon_min: Horizon
    co2: Ppm
    """In ppm, at `time` plus the horizon."""
    age_min: Minutes
    """How old the newest reading or label behind it was, whichever is older."""
    seq: Count
    """Counts the group's forecasts from 1."""


class RoomForecast(Versioned):
    """The forecasts of the groups that are up, combined. It rests on a measurement."""

    room: Name
    time: Minute
    """When it was made."""
    horizon_min: Horizon
    co2: Ppm
    """In ppm, at `time` plus the horizon."""
    sources: tuple[Name, ...] = Field(max_length=2 * MAX_GROUPS)
    """The groups whose forecasts were combined."""
    age_min: Minutes
    """The greatest age among its sources."""
    simulated: bool = False
