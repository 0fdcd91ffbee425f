"""The pace of a replay, and its scheduled outages."""

import logging
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from corrfl_producers.replay import CO2_SENSOR
from corrfl_producers.room import Room
from corrfl_schemas.control import OutageOrder
from corrfl_schemas.errors import InputError
from corrfl_schemas.fields import to_iso, to_minute
from corrfl_stream.settings.section import Duration, Names, Section

log = logging.getLogger(__name__)


def _to_speed(speed: Any) -> Any:
    if speed is None or str(speed).lower() == "max":
        return None
    if not re.fullmatch(r"\d+(\.\d+)?", str(speed)):
        raise ValueError("write a number of times real time, such as 3600, or max")
    return speed


class Schedule(Section):
    outage: Annotated[Names, AfterValidator(lambda names: tuple(map(str.lower, names)))] = ()
    """Withhold this group's readings for a while, or those of several, separated by commas.
    With co2 the CO₂ sensor dies."""
    outage_start: Names = ("25%",)
    """When, as a share of the room's history or a time in UTC. Several, separated by commas, repeat it."""
    outage_for: Duration = Field(3 * 1440, ge=1)
    """For how long, in the data's time, such as 6h. By default 3d."""

    def orders(self, rooms: list[Room]) -> list[OutageOrder]:
        if not self.outage and self.model_fields_set:
            raise InputError("--outage-start and --outage-for need the group too: add --outage m3.")
        groups = sorted({name for room in rooms for name in room.groups})
        if unknown := [name for name in self.outage if name not in (*groups, CO2_SENSOR)]:
            raise InputError(f"--outage: there is no group {unknown[0]}. {known_groups(groups)}")
        orders = [
            OutageOrder(room=room.name, group=name, start=start, end=start + self.outage_for)
            for room in rooms
            for start in (_start_in(room, text) for text in self.outage_start)
            for name in self.outage
            if name in room.groups or (name == CO2_SENSOR and room.has_co2)
            if room.start - self.outage_for < start < room.end
        ]
        if self.outage and not orders:
            span = f"{rooms[0].name} runs from {to_iso(rooms[0].start)} to {to_iso(rooms[0].end)}"
            raise InputError(f"--outage-start lies outside the data: {span}.")
        _warn_of_empty(orders, {room.name: room for room in rooms})
        return orders


def known_groups(groups: list[str]) -> str:
    return f"The groups are {', '.join(groups)}. {CO2_SENSOR} stands for the CO₂ sensor."


def _warn_of_empty(orders: list[OutageOrder], rooms: Mapping[str, Room]) -> None:
    def withholds(order: OutageOrder) -> bool:
        nodes = rooms[order.room].groups.get(order.group, [rooms[order.room].labels])
        return any(n.minutes.searchsorted(order.start) < n.minutes.searchsorted(order.end) for n in nodes)

    if empty := [order for order in orders if not withholds(order)]:
        first, more = empty[0], f" So do {len(empty) - 1} more." * (len(empty) > 1)
        log.warning(
            "%s: the outage of %s from %s falls in a gap of the data, and has nothing to score.%s "
            "Choose another --outage-start.",
            *(first.room, first.group, to_iso(first.start), more),
        )


def _start_in(room: Room, text: str) -> int:
    try:
        if text.endswith("%"):
            return room.start + round(float(text[:-1]) / 100 * (room.end - room.start))
        time = datetime.fromisoformat(text)
    except (ValueError, OverflowError):
        raise InputError(
            f"--outage-start {text}: write a share such as 25%, or a time such as 2019-03-01T12:00."
        ) from None
    return to_minute(time if time.tzinfo else time.replace(tzinfo=UTC))


class Pace(Section):
    speed: Annotated[Annotated[float, Field(gt=0, le=1e7)] | None, BeforeValidator(_to_speed)] = 7200
    """Times real time, or max. At 7200 a day takes 12 seconds."""
