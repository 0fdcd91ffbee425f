"""Simulated rooms whose fan follows `ventilate`, and whose true air is known.

A *plant* is a room with its fan and its CO₂ sensor. A *crowd* gives the share of a full room that is present
in each minute, from a Monday at 00:00 UTC, and the chance that a motion sensor sees anyone then.
"""

import math
from collections import deque
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import pandas as pd

from corrfl_stream.air import Controller

DAY, WEEK = 1440, 10_080
MONDAY = 29_459_520
"""2026-01-05T00:00Z, in minutes."""
OUTDOOR_PPM, LEAK_PER_H, EXHALED_M3_PER_H = 420.0, 0.3, 0.018
SENSOR_LAG_MIN, NOISE_PPM, SEEN = 3, 8.0, 0.7


class Plant(NamedTuple):
    """Volumes are for each person of a full room."""

    room_m3: float
    fan_m3_per_h: float
    delay_min: int
    interval_min: int


PLANTS = {
    "classroom": Plant(7, 40, 2, 1),
    "office": Plant(20, 40, 2, 5),
    "slow": Plant(7, 50, 10, 1),
    "large fan": Plant(10, 120, 2, 1),
    "slow sensor": Plant(15, 45, 2, 15),
    "bedroom": Plant(18, 40, 2, 5),
}


class Crowd(NamedTuple):
    people: np.ndarray
    seen: np.ndarray


def awake(people):
    return Crowd(people, SEEN * (people > 0))


def counted(path, weeks=4):
    """Real head counts over their 95th percentile. The busiest days fill the working days, in their own
    order."""
    table = pd.read_csv(path)
    days = [
        day.to_numpy(float)
        for _, day in table.groupby(table["timestamp"].str[:10])["people"]
        if len(day) == DAY
    ]
    busiest = sorted(sorted(range(len(days)), key=lambda day: -days[day].sum())[: 5 * weeks])
    people = np.zeros((weeks, 7, DAY))
    people[:, :5] = np.resize([days[day] for day in busiest], (weeks, 5, DAY))
    people = people.ravel()
    return awake(np.minimum(people / np.percentile(people[people > 0], 95), 1.1))


def lessons(seed, weeks=4):
    """Most hours from 08:00 to 16:00 of a working day have a lesson of 50 minutes."""
    random, people = np.random.default_rng(seed), np.zeros((weeks, 7, 24, 60))
    sizes = random.uniform(0.5, 1.05, (weeks, 5, 8)) * (random.random((weeks, 5, 8)) < 0.8)
    people[:, :5, 8:16, :50] = sizes[..., None]
    return awake(people.ravel())


def sleepers(seed, weeks=4):
    """Bedtime is near 23:00, and an hour later before a free day. Only going to bed and getting up are
    seen."""
    random, people, seen = np.random.default_rng(seed), *np.zeros((2, weeks * WEEK + DAY))
    for day in range(7 * weeks):
        late = day % 7 in (4, 5)
        start = day * DAY + int(random.normal(23 * 60 + 60 * late, 30))
        end = start + int(random.normal(480 + 45 * late, 30))
        people[start:end] = 1.0
        seen[start : start + 15] = seen[end - 15 : end] = SEEN
    return Crowd(people[: weeks * WEEK], seen[: weeks * WEEK])


@dataclass
class Room:
    """It is played a minute at a time: `sense`, and then `order`."""

    plant: Plant
    crowd: Crowd
    seed: int = 0
    co2: list = field(default_factory=list)
    """The true CO₂ of each minute so far."""
    fan: list = field(default_factory=list)
    """What the fan was told in each."""
    at_sensor: float = OUTDOOR_PPM

    def __post_init__(self):
        self.random = np.random.default_rng(self.seed)
        self.orders = deque([False] * self.plant.delay_min)

    @property
    def minute(self):
        """The next one, from the crowd's start."""
        return len(self.fan)

    def sense(self):
        """Play a minute. Returns what a sound CO₂ sensor would read, and whether a motion sensor fires."""
        plant, at = self.plant, self.minute
        changes_per_h = LEAK_PER_H + self.orders.popleft() * plant.fan_m3_per_h / plant.room_m3
        steady = OUTDOOR_PPM + self.crowd.people[at] * EXHALED_M3_PER_H * 1e6 / plant.room_m3 / changes_per_h
        before = self.co2[-1] if self.co2 else OUTDOOR_PPM
        self.co2.append(steady + (before - steady) * math.exp(-changes_per_h / 60))
        self.at_sensor += (self.co2[-1] - self.at_sensor) * -math.expm1(-1 / SENSOR_LAG_MIN)
        moved = bool(self.random.random() < self.crowd.seen[at])
        return round(self.at_sensor + NOISE_PPM * self.random.normal()), moved

    def order(self, on):
        self.fan.append(on)
        self.orders.append(on)

    def stuffy(self, start=0, stop=None, threshold_ppm=1000):
        """The share of the occupied minutes in which the true CO₂ was at or over the threshold."""
        co2 = np.array(self.co2[start:stop])
        return float(np.mean(co2[self.crowd.people[start : start + len(co2)] > 0] >= threshold_ppm))

    def fan_share(self, start=0, stop=None):
        return float(np.mean(self.fan[start:stop]))

    def copy(self, crowd=None):
        """The room as it is now, to go on from here with this crowd."""
        other = deepcopy(self)
        other.crowd = crowd or self.crowd
        return other


def sound(ppm, moved):
    return {"wall": {"co2": ppm}, "door": {"pir": moved}}


def only(*devices, of=sound):
    return lambda ppm, moved: {name: said for name, said in of(ppm, moved).items() if name in devices}


def play(room, decide, until, devices=sound):
    """Close the loop up to that minute of the crowd, and return the outlooks.

    `devices` turns a minute's sound readings into what each device says. `decide` takes the minute since 1970
    and those words, and returns the outlook that the fan then follows.
    """
    outlooks = []
    while room.minute < until:
        said = devices(*room.sense())
        if room.minute % room.plant.interval_min:
            said = {name: values for name, values in said.items() if "co2" not in values}
        outlooks.append(decide(MONDAY + room.minute, said))
        room.order(outlooks[-1].ventilate)
    return outlooks


def stepping(controller: Controller):
    return lambda minute, said: controller.step(datetime.fromtimestamp(60 * minute, UTC), said)
