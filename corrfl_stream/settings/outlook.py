"""When to ventilate, and the clock that each room's week follows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

from pydantic import Field

from corrfl_producers.room import Room
from corrfl_schemas.errors import InputError
from corrfl_stream.air.choices import Choices, Policy, Risk, RoomChoices, Threshold, Zone
from corrfl_stream.settings.section import Section, pairs

BY_ROOM = ("room_thresholds", "room_ventilate_risks", "room_timezones")
"""The settings that name rooms."""


class Ventilation(Section):
    threshold: Threshold = 1000
    """The CO₂ in ppm that a room should stay under."""
    room_thresholds: Annotated[dict[str, Threshold], pairs("ppm by room, such as lab=800,hall=1200")] = Field(
        default_factory=dict
    )
    """Other thresholds for some rooms, such as lab=800,hall=1200."""
    ventilate_risk: Risk | None = None
    """The risk of passing the threshold that turns `ventilate` on, by default 0.2. Lower warns earlier, and
    is wrong more often."""
    room_ventilate_risks: Annotated[dict[str, Risk], pairs("a risk by room, such as lab=0.1")] = Field(
        default_factory=dict
    )
    """Other risks for some rooms, such as lab=0.1."""
    timezone: Zone | None = None
    """The rooms' zone, such as Europe/Helsinki. Their week follows it, as do files' stamps without one."""
    room_timezones: Annotated[dict[str, Zone], pairs("a zone by room, such as lab=Europe/Lisbon")] = Field(
        default_factory=dict
    )
    """Other zones for some rooms' weeks, such as lab=Europe/Lisbon."""

    def for_rooms(self, rooms: Sequence[Room]) -> "Ventilation":
        """Return these settings with the zones that the rooms' files name. Stamps without a zone are local
        time already, so their room gets UTC."""
        names = [room.name for room in rooms]
        for setting in BY_ROOM:
            if unknown := getattr(self, setting).keys() - names:
                raise InputError(
                    f"--{setting.replace('_', '-')}: the data has no room {min(unknown)}. "
                    f"It has {', '.join(names[:20])}."
                )
        zones = {
            room.name: "UTC" if room.zone_assumed else self.room_timezones.get(room.name, room.timezone)
            for room in rooms
        }
        others = {name: zone for name, zone in zones.items() if zone and zone != (self.timezone or "UTC")}
        return self.model_copy(update={"room_timezones": others})

    def choices(self, rooms: Sequence[Room] = ()) -> Choices:
        """Return each room's policy and zone. `rooms` are those that were read from files, if any."""
        zones = self.room_timezones | {r.name: r.timezone for r in rooms if r.name not in self.room_timezones}

        def of(room: str) -> RoomChoices:
            risk = self.room_ventilate_risks.get(room, self.ventilate_risk or Policy.ventilate_risk)
            policy = Policy(self.room_thresholds.get(room, self.threshold), risk)
            return RoomChoices(policy, zones.get(room) or self.timezone)

        by_room = {name: of(name) for name in {*self.room_thresholds, *self.room_ventilate_risks, *zones}}
        by_room |= {
            r.name: replace(of(r.name), zone=None, zone_assumed=True) for r in rooms if r.zone_assumed
        }
        return Choices(of(""), by_room)
