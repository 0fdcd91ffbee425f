"""Made-up devices that send to the services in real time, as a plain Kafka producer would."""

import json
import math
from dataclasses import dataclass

from corrfl_schemas import topics
from corrfl_schemas.control import RetireOrder
from corrfl_schemas.fields import to_iso
from corrfl_stream.roles.saving import save
from testbed.rooms import START
from testbed.world import QUICK, World


@dataclass
class Device:
    name: str
    channels: tuple
    room: str = "lab"
    every_min: int = 1
    skew_min: int = 0
    """How far its clock is ahead."""
    labels: bool = False
    """Whether its CO₂ also goes out as the room's labels."""


def usual_devices():
    """The groups m1 (a and b), m2 (c) and m3 (air)."""
    return [
        Device("a", ("pir", "temperature")),
        Device("b", ("pir", "temperature")),
        Device("c", ("temperature",)),
        Device("air", ("co2", "temperature"), labels=True),
    ]


def value_of(channel, minute):
    wave = math.sin(minute / 17) + 0.5 * math.sin(minute / 41) + 0.02 * math.sin(minute * 2.4)
    return round(700 + 120 * wave if channel == "co2" else 21 + len(channel) / 4 + wave, 2)


class Building:
    def __init__(self, devices=None, learning=QUICK, **options):
        self.devices = {device.name: device for device in devices or usual_devices()}
        self.world = World([], learning, replay=False, **options)
        self.minute, self.world.unix_s = 0, START * 60

    def add(self, device):
        self.devices[device.name] = device

    def send(self, device, minute, skew_min=0):
        """What the device measured at that minute."""
        stamp, key = {"room": device.room, "time": to_iso(START + minute + skew_min)}, device.room.encode()
        values = {channel: value_of(channel, minute) for channel in device.channels}
        if device.name:
            reading = stamp | {"node": device.name, "values": values}
            self.world.append(topics.READINGS, key, json.dumps(reading).encode())
        if device.labels:
            self.world.append(topics.LABELS, key, json.dumps(stamp | {"co2": values["co2"]}).encode())

    def send_what_is_due(self):
        for device in self.devices.values():
            if self.minute % device.every_min == 0:
                self.send(device, self.minute, device.skew_min)

    def run(self, minutes, step_min=1):
        for _ in range(0, minutes, step_min):
            self.send_what_is_due()
            self.world.wait(20)
            self.world.wait(60 * step_min - 20)
            self.minute += step_min
        return self

    def retire(self, node=None, room="lab", **order):
        self.world.publish([RetireOrder(room=room, node=node, time=START + self.minute, **order)])
        return self

    def forecast_minutes(self, room="lab"):
        return [f.time - START for f in self.world.messages(topics.ROOM_FORECASTS) if f.room == room]

    def events(self, *kinds):
        return [event for event in self.world.messages(topics.EVENTS) if not kinds or event.kind in kinds]

    def room(self, role, name="lab"):
        return self.world.processes[role].role.rooms.get(name)

    def groups(self, room="lab"):
        return {name: list(group.nodes) for name, group in self.room("trainer", room).roster.groups.items()}

    def learner(self, node):
        room = self.room("worker")
        return room.groups[room.roster.group_of(node)].cohort.learners[node]

    def state_bytes(self):
        return {name: sum(map(len, save(process.role))) for name, process in self.world.processes.items()}
