"""Who is in a room, and how a replay is steered."""

from typing import Annotated, Literal

from pydantic import Field

from corrfl_schemas.fields import Minute, Name, Part, Versioned
from corrfl_schemas.limits import MAX_CHANNELS, MAX_GROUPS, MAX_INTERVAL_MIN, MAX_NODES

FINISHED = 10**9
"""The position of a consumer with nothing left to do."""

Interval = Annotated[int, Field(ge=1, le=MAX_INTERVAL_MIN)]
ChannelNames = Annotated[tuple[Name, ...], Field(min_length=1, max_length=MAX_CHANNELS)]


class Group(Part):
    channels: ChannelNames
    nodes: dict[Name, Interval] = Field(min_length=1, max_length=MAX_NODES)
    """Each node's usual minutes between readings."""

    @property
    def interval_min(self) -> int:
        return max(self.nodes.values())


class Replay(Part):
    """How a room is replayed."""

    end: Minute
    """The minute after the last reading."""
    speed: float | None = Field(gt=0)
    """Times real time. Null is as fast as the consumers go."""


class Roster(Versioned):
    """A room's groups. Nodes and groups are added, and never renamed or removed."""

    kind: Literal["roster"] = "roster"
    room: Name
    revision: int = 1
    start: Minute
    """The room's first minute."""
    groups: dict[Name, Group] = Field(min_length=1, max_length=MAX_GROUPS)
    label_interval_min: Interval = 1
    replay: Replay | None = None
    simulated: bool = False


class Clock(Versioned):
    """The replay clock. Every room is replayed from its own start, so it counts minutes elapsed."""

    kind: Literal["clock"] = "clock"
    started_at_s: float | None
    """Unix time at which it stood at `elapsed_min`. Null while it is stopped."""
    elapsed_min: int = 0
    speed: float | None = Field(gt=0)


class Position(Versioned):
    """How far a producer or a consumer has come in a replay."""

    kind: Literal["position"] = "position"
    service: str
    partition: int = 0
    elapsed_min: int


class OutageOrder(Versioned):
    """Tells a group's producer to withhold its readings. It replaces the order before it."""

    kind: Literal["outage"] = "outage"
    room: Name
    group: Name
    start: Minute
    end: Minute
