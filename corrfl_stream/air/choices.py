"""What users choose for a room's outlook. It is not state, so it may change at any restart."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated

from pydantic import AfterValidator, Field

from corrfl_producers.zones import zone_name


def _to_zone(name: str) -> str:
    if zone := zone_name(name):
        return zone
    raise ValueError("write a time zone's name, such as Europe/Helsinki")


Threshold = Annotated[int, Field(ge=400, le=10_000)]
Risk = Annotated[float, Field(gt=0, lt=1)]
Zone = Annotated[str, AfterValidator(_to_zone)]


@dataclass(frozen=True)
class Policy:
    threshold_ppm: float = 1000.0
    ventilate_risk: float = 0.2
    """The risk that turns the signal on. Lower warns earlier, and is wrong more often."""
    least_on_min: int = 10
    least_off_min: int = 5
    """It delays the signal only where the risk alone would turn it on."""


@dataclass(frozen=True)
class RoomChoices:
    policy: Policy = field(default_factory=Policy)
    zone: str | None = None
    """Without one, a room keeps the zone that it learned in, or else takes UTC."""
    zone_assumed: bool = False
    """The room's timestamps are local times of an unknown zone, and are read as UTC."""


@dataclass(frozen=True)
class Choices:
    default: RoomChoices = field(default_factory=RoomChoices)
    rooms: Mapping[str, RoomChoices] = field(default_factory=dict)

    def of(self, room: str) -> RoomChoices:
        return self.rooms.get(room, self.default)
