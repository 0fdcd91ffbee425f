"""Which CO₂ readings are a room's labels."""

from collections.abc import Sequence

from corrfl_producers.room import Series
from corrfl_schemas.errors import InputError

PLAUSIBLE_PPM = (250.0, 10_000.0)


def choose_labels(room: str, nodes: Sequence[Series], label: str | None = None) -> Series:
    sensors = [node for node in nodes if "co2" in node.channels and label in (None, node.name)]
    if not sensors:
        raise InputError(f"Room {room} has no co2 column. Add a file with the room's CO₂ readings.")
    node = sensors[0]
    co2 = node.values[:, node.channels.index("co2")]
    good = (co2 >= PLAUSIBLE_PPM[0]) & (co2 <= PLAUSIBLE_PPM[1])
    return Series(node.name, ("co2",), node.minutes[good], co2[good, None], node.interval_min)
