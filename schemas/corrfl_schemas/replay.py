"""What a replay's producers say of themselves, so that the monitor can tell why a group is silent."""

from typing import Annotated, Literal

from pydantic import Field

from corrfl_schemas.fields import Minute, Name, Part, Seconds, Versioned

MAX_PAUSES = 8


class Pause(Part):
    """Minutes in which a running producer sends no readings."""

    start: Minute
    end: Minute
    cut: Name | None
    """The group, or `co2`, whose outage was ordered. Null for a gap in the recording."""


class ProducerReport(Versioned):
    """From one producer, about one room."""

    kind: Literal["producer"] = "producer"
    room: Name
    source: Name
    """A group, or `labels`."""
    time: Minute
    """How far it has played."""
    pauses: tuple[Pause, ...] = Field(max_length=MAX_PAUSES)
    """The latest that have begun."""
    every_s: Seconds
    """How often it reports."""
    command: Annotated[str, Field(max_length=4000)]
    """What starts it again."""
