"""Between the gateway's messages and the journal's form. The roles only ever see what has been through it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby
from typing import Any

import numpy as np

from corrfl_schemas.blocks import Labels, Readings
from corrfl_schemas.control import RetireOrder
from corrfl_schemas.liveness import Event
from corrfl_schemas.messages import Message
from corrfl_schemas.sharing import SharedWeights
from corrfl_schemas.upstream import RebuiltModel
from corrfl_stream.services.site.stored import RoomInput

NOTHING = RoomInput(co2={}, readings={}, orders=[], events=[], models=[], shared=[])


def inputs_of(messages: Iterable[Message]) -> dict[str, RoomInput]:
    """By room, from the messages of one minute."""
    rooms: dict[str, dict[str, Any]] = defaultdict(NOTHING.model_dump)
    for message in messages:
        match message:
            case Labels():
                rooms[message.room]["co2"] = {node: float(ppm[0]) for node, ppm in message.sensors.items()}
            case Readings():
                values = dict(zip(message.channels, message.values[0].tolist(), strict=True))
                rooms[message.room]["readings"][message.node] = values
            case RetireOrder():
                rooms[message.room]["orders"].append(message)
            case Event():
                rooms[message.room]["events"].append(message)
            case RebuiltModel():
                rooms[message.room]["models"].append(message)
            case SharedWeights():
                rooms[message.room]["shared"].append(message)
    return {room: RoomInput(**fields) for room, fields in rooms.items()}


def may_follow(first: RoomInput, later: RoomInput) -> bool:
    """In one run of minutes."""
    same_senders = first.readings.keys() == later.readings.keys() and list(first.co2) == list(later.co2)
    return same_senders and not (later.orders or later.models)


def messages_of(room: str, start: int, run: Sequence[RoomInput], labels: Labels | None) -> Iterator[Message]:
    """What the federation is given. `run` has the inputs of the minutes from `start`, all from the same
    senders."""
    for given in run:
        yield from chain(given.orders, given.events, given.models)
    if labels:
        yield labels
    for node in run[0].readings:
        first = start
        for channels, rows in groupby((given.readings[node] for given in run), key=tuple):
            values = np.array([list(row.values()) for row in rows], np.float64)
            yield Readings(room, node, channels, np.arange(first, first + len(values)), values)
            first += len(values)
