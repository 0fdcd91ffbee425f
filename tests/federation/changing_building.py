"""A seeded live building: clocks go wrong, intervals and channels change, and devices are replaced, moved and
retired, while the services read in uneven batches and crash.
"""

import random
from collections import defaultdict
from dataclasses import replace
from itertools import count, groupby

from testbed.checker import live_problems
from testbed.live_building import Building, Device
from testbed.rooms import START

MINUTES = 48
LAST_CHANGE_MIN = 36
UNDUE_MIN = 3
"""At the end of the run, or of a sensor's life, the minutes that may still wait for a silent device."""
CHANNELS = ("pir", "temperature", "humidity", "light")
ROOMS = ("lab", "hall")


class ChangingBuilding(Building):
    def __init__(self, dice):
        self.dice, self.numbers = dice, count()
        devices = [Device("air", ("co2", *self.some_channels(0)), labels=True)]
        devices += [self.new_device() for _ in range(dice.randrange(4))]
        devices += [Device("hall-air", ("co2",), "hall", labels=True)] * (dice.random() < 0.25)
        super().__init__(devices)
        self.sent = defaultdict(list)
        """By room, each reading of its CO₂ sensor: the minute and the device."""

    def some_channels(self, least):
        return tuple(self.dice.sample(CHANNELS, self.dice.randint(least, 2)))

    def new_device(self):
        return Device(f"n{next(self.numbers)}", self.some_channels(1))

    def change_something(self):
        dice = self.dice
        device = dice.choice(list(self.devices.values()))
        match dice.choice(["clock", "interval", "channels", "replace", "add", "move", "retire", "die"]):
            case "clock":
                device.skew_min = dice.choice([0, 1, 2, 4, 9] + [-1, -3, -20, 30] * (not device.labels))
            case "interval":
                device.every_min = dice.choice([1, 2, 5, 6, 10])
            case "channels":
                device.channels = ("co2", *self.some_channels(0)) if device.labels else self.some_channels(1)
            case "replace":
                self.add(replace(self.devices.pop(device.name), name=f"n{next(self.numbers)}"))
                if dice.random() < 0.5:
                    self.retire(device.name, device.room)
            case "add":
                self.add(self.new_device())
            case "move" if not device.labels:
                self.retire(device.name, device.room, for_good=False)
                device.room = ROOMS[device.room == "lab"]
            case "retire" if not device.labels:
                self.retire(device.name, device.room)
            case "die" if not device.labels:
                del self.devices[device.name]

    def disturb(self):
        """The processes read a part of what has come, in any order, and now and then crash."""
        dice = self.dice
        for process in dice.choices(list(self.world.processes.values()), k=dice.choice([0, 0, 0, 2, 5])):
            if dice.random() < 0.02:
                process.checkpoint()
            process.turn(dice.randint, dice.choice(["before", "after"]) if dice.random() < 0.02 else None)
            if not process.running:
                process.restart()

    def play(self):
        while self.minute < MINUTES:
            if 4 <= self.minute < LAST_CHANGE_MIN and self.dice.random() < 0.25:
                self.change_something()
            for device in self.dice.sample(list(self.devices.values()), len(self.devices)):
                if self.minute % device.every_min == 0:
                    self.send(device, self.minute, device.skew_min)
                    self.sent[device.room] += [(self.minute, device.name)] * device.labels
            self.disturb()
            self.world.wait(0)
            for seconds in (60,) if self.dice.random() < 0.9 else (20, 20, 20):
                self.world.wait(seconds)
            self.minute += 1
        return self

    def healthy_minutes(self, room):
        """From a reading of a sensor that has sent four, the last three evenly, to a next that is on time."""
        healthy = set()
        for _, own in groupby(self.sent[room], key=lambda reading: reading[1]):
            sent = [minute for minute, _ in own]
            for first, second, third, following in zip(sent[1:], sent[2:], sent[3:], sent[4:], strict=False):
                if following - third <= third - second == second - first:
                    healthy |= set(range(third, min(following, sent[-1] + 1 - UNDUE_MIN)))
        return {START + minute for minute in healthy}


def simulate_building(seed):
    building = ChangingBuilding(random.Random(seed)).play()
    rooms = [room for room in ROOMS if building.sent[room]]
    healthy = {room: building.healthy_minutes(room) for room in rooms}
    every_minute = dict.fromkeys(rooms, range(START, START + MINUTES - UNDUE_MIN))
    return building.world, live_problems(building.world.log(), healthy, every_minute)
