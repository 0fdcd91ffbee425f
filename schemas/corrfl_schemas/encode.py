"""Messages as the keys and values of Kafka records.

Blocks are most of the traffic, so their JSON is written directly. Tests hold it to the pydantic models.
"""

import json
from collections.abc import Iterator

import numpy as np
from pydantic_core import to_json

from corrfl_schemas.blocks import Forecasts, Labels, Readings, RoomForecasts
from corrfl_schemas.control import Clock, OutageOrder, Position, RetireOrder
from corrfl_schemas.fields import to_iso
from corrfl_schemas.liveness import DeadLetter, Event, Handover, Heartbeat
from corrfl_schemas.messages import Block, Message
from corrfl_schemas.outlook import Outlooks
from corrfl_schemas.replay import ProducerReport
from corrfl_schemas.scores import GroupReport, OutageReport, ServiceReport
from corrfl_schemas.sharing import RoomWeights, SharedWeights
from corrfl_schemas.upstream import RoomList, SiteReport
from corrfl_schemas.weights import WeightsRecord


def encode(message: Message) -> tuple[bytes, list[bytes]]:
    """The key, and the value of each record that the message makes."""
    if isinstance(message, WeightsRecord):
        return message.key, [message.value]
    key = key_of(message).encode()
    if isinstance(message, Block):
        return key, [text.encode() for text in _rows(message)]
    if isinstance(message, Heartbeat):
        return key, [message.model_dump_json(exclude_defaults=True).encode()]
    return key, [message.model_dump_json().encode()]


def key_of(message: Message) -> str:
    """On a compacted topic, a record replaces the one before it with the same key."""
    match message:
        case Readings(group=str()) | Forecasts() | Heartbeat():
            return f"{message.room}/{message.group}"
        case Readings() | Labels() | RoomForecasts() | Outlooks() | Event() | DeadLetter() | WeightsRecord():
            return message.room or ""
        case SharedWeights():
            return message.room
        case RoomWeights():
            return f"/{message.room}"
        case RoomList() | SiteReport():
            return f"/{message.site}/{message.kind}"
        case Clock() | Handover():
            return f"/{message.kind}"
        case Position() | ServiceReport():
            return f"/{message.service}/{message.partition}/{message.kind}"
        case OutageOrder() | GroupReport():
            return f"{message.room}/{message.group}/{message.kind}"
        case ProducerReport():
            return f"{message.room}/{message.source}/{message.kind}"
        case RetireOrder():
            return f"{message.room}/{message.node or ''}/{message.kind}"
        case OutageReport():
            return f"{message.room}/{message.outage.group}/{message.kind}"
        case _:
            return f"{message.room}/{message.kind}"


def _rows(block: Block) -> Iterator[str]:
    room = f'{{"room":{json.dumps(block.room)}'
    times = map(to_iso, block.minutes.tolist())
    if isinstance(block, Readings):
        head = f'{room},"node":{json.dumps(block.node)}'
        for time, row in zip(times, block.values.tolist(), strict=True):
            values = to_json({name: x for name, x in zip(block.channels, row, strict=True) if x - x == 0})
            yield f'{head},"time":"{time}","values":{values.decode()}}}'
    elif isinstance(block, Labels):
        for time, co2 in zip(times, block.co2.tolist(), strict=True):
            yield f'{room},"time":"{time}","co2":{co2 if co2 - co2 == 0 else "null"}}}'
    elif isinstance(block, Outlooks):
        yield from block.rows()
    elif isinstance(block, Forecasts):
        heads = [
            f'{room},"group":{json.dumps(block.group)},"node":{json.dumps(node)}' for node in block.nodes
        ]
        stamps = [f'"time":"{time}","horizon_min":{block.horizon_min}' for time in times]
        made = ~np.isnan(block.co2)
        cells = (*np.nonzero(made), block.co2[made], block.age_min[made])
        first = block.seq - int(made.sum()) + 1
        for seq, (at, node, co2, age) in enumerate(zip(*(c.tolist() for c in cells), strict=True), first):
            yield f'{heads[node]},{stamps[at]},"co2":{co2},"age_min":{age},"seq":{seq}}}'
    else:
        names = [json.dumps(group) for group in block.groups]
        tail = ',"simulated":true}' if block.simulated else "}"
        columns = (block.co2.tolist(), block.sources.tolist(), block.age_min.tolist())
        for time, co2, up, age in zip(times, *columns, strict=True):
            sources = ",".join([name for name, is_up in zip(names, up, strict=True) if is_up])
            yield (
                f'{room},"time":"{time}","horizon_min":{block.horizon_min},"co2":{co2},'
                f'"sources":[{sources}],"age_min":{age}{tail}'
            )
