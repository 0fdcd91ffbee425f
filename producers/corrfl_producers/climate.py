"""The true state of a simulated meeting room, minute by minute, before any sensor sees it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from corrfl_schemas.sensing import DAY_MIN

START_S = 1_546_473_600
"""Thursday 2019-01-03 00:00 UTC, so that a short run has working days at its start and in its middle."""
START_WEEKDAY = 3
ZONES = 4
"""Parts of the room, each under one motion sensor."""
EXHALED_M3_PER_MIN = 0.0003
"""CO₂ from one seated adult: 5 mL a second."""

IDLE_CHANGES_PER_H = 1.0
SENSOR_LAG_MIN = 3
"""How long the air takes to reach the sensor on the wall."""

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Climate:
    """Each array is (minutes,) unless it says otherwise."""

    people: Floats
    """(ZONES, minutes)"""
    co2_ppm: Floats
    temperature_c: Floats
    humidity_pct: Floats
    pressure_hpa: Floats


def relax(rate: Floats | float, inflow: Floats) -> Floats:
    """Solve x[t] = exp(−rate[t]) · x[t − 1] + inflow[t] from rest, in log₂(minutes) array passes."""
    kept, x = np.exp(-rate) * np.ones_like(inflow), inflow.copy()
    span = 1
    while span < len(x) and kept[span:].max() > 1e-9:
        x[span:] += kept[span:] * x[:-span]
        kept[span:] = kept[span:] * kept[:-span]
        span *= 2
    return x


def drift(rng: np.random.Generator, minutes: int, period_min: int) -> Floats:
    """A slow wander with a deviation near 1, which turns about once a period."""
    knots = rng.standard_normal(minutes // period_min + 2)
    return np.interp(np.arange(minutes) / period_min, np.arange(len(knots)), knots) * 1.22


def simulate_climate(days: int, rng: np.random.Generator) -> Climate:
    minutes = days * DAY_MIN
    t = np.arange(minutes)
    people = meetings(days, rng)
    present = people.sum(axis=0)
    air_changes = _air_changes_per_min(days, rng)
    volume_m3 = rng.uniform(55, 65)
    # The mass balance gives the well-mixed excess over outdoor air, which takes minutes to reach the wall.
    mixed_ppm = relax(air_changes, present * EXHALED_M3_PER_MIN / volume_m3 * 1e6)
    excess_ppm = relax(1 / SENSOR_LAG_MIN, mixed_ppm * (1 - np.exp(-1 / SENSOR_LAG_MIN)))
    summer = -np.cos(2 * np.pi * (t / DAY_MIN - 20) / 365)
    afternoon = np.cos(2 * np.pi * (t - 780) / DAY_MIN)
    warmth_c = relax(1 / 45, present * 0.005)
    return Climate(
        people=people,
        co2_ppm=413 + 5 * drift(rng, minutes, 720) - 2 * afternoon + excess_ppm,
        temperature_c=21.6 + 0.8 * summer + 0.2 * afternoon + 0.3 * drift(rng, minutes, 2000) + warmth_c,
        humidity_pct=29 + 13 * summer + 3 * drift(rng, minutes, 2500) + 0.006 * excess_ppm - warmth_c,
        pressure_hpa=1008 + 9 * drift(rng, minutes, 3000),
    )


def meetings(days: int, rng: np.random.Generator) -> Floats:
    """(ZONES, minutes) people. Working days hold mostly one or two at a time, and some real meetings."""
    people = np.zeros((ZONES, days * DAY_MIN))
    for day in range(days):
        if (START_WEEKDAY + day) % 7 >= 5:
            continue
        # 08:00 to 17:00 in Finland.
        begin = day * DAY_MIN + 360 + int(rng.integers(45))
        while begin < day * DAY_MIN + 870:
            length = int(rng.choice([30, 45, 60, 90, 120]))
            size = int(rng.integers(4, 10)) if rng.random() < 0.14 else int(rng.choice([1, 1, 1, 2, 2, 3]))
            seats = (rng.integers(ZONES) + np.arange(size) // 2) % ZONES
            for zone, late, lingers in zip(seats, *rng.integers(6, size=(2, size)), strict=True):
                people[zone, begin + late : begin + length + lingers] += 1
            begin += length + 5 + int(rng.exponential(38))
    return people


def _air_changes_per_min(days: int, rng: np.random.Generator) -> Floats:
    """Fans run by day and idle by night. After the first month they fail for a day now and then."""
    by_day = rng.uniform(5.5, 7.5, days)
    by_day[(rng.random(days) < 0.025) & (np.arange(days) >= 30)] = 0.7
    clock = np.arange(DAY_MIN)
    return np.where((clock >= 240) & (clock < 1020), by_day[:, None], IDLE_CHANGES_PER_H).ravel() / 60
