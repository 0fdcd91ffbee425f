"""A live room whose sender sends nothing but readings and labels: no roster, no marks and no clock."""

import json

from corrfl_schemas import topics
from corrfl_schemas.fields import to_iso
from testbed.rooms import NODES, START, small_room
from testbed.world import World

ROOM = small_room(600, NODES | {"e": ("light",), "f": ("pir", "temperature")})


def send(world, minutes, nodes=tuple(NODES), every=1):
    """In real time: a minute passes on the wall clock for each."""
    for minute in minutes:
        stamp = {"room": "lab", "time": to_iso(START + minute)}
        if minute % every == 0:
            for node in (node for node in ROOM.nodes if node.name in nodes):
                values = dict(zip(node.channels, node.values[minute].tolist(), strict=True))
                world.append(
                    topics.READINGS,
                    b"lab",
                    json.dumps(stamp | {"node": node.name, "values": values}).encode(),
                )
            world.append(
                topics.LABELS, b"lab", json.dumps(stamp | {"co2": ROOM.labels.values[minute, 0]}).encode()
            )
        for process in world.processes.values():
            process.clock.now_s += 58
        world.run(2, tick_s=1)
    return world


def live():
    return World([ROOM], replay=False)
