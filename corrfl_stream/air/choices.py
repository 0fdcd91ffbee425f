"""What users choose for a room's outlook. It is not state, so it may change at any restart."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from corrfl_stream.air.control.policy import Policy


@dataclass(frozen=True)
class RoomChoices:
    policy: Policy = field(default_factory=Policy)
    zone: str | None = None
    """Without one, a room keeps the zone that it learned in, or else takes UTC."""
    zone_assumed: bool = False
    """Its stamps are a wall clock's in an unknown zone, taken as UTC."""


@dataclass(frozen=True)
class Choices:
    default: RoomChoices = field(default_factory=RoomChoices)
    rooms: Mapping[str, RoomChoices] = field(default_factory=dict)

    def of(self, room: str) -> RoomChoices:
        return self.rooms.get(room, self.default)
