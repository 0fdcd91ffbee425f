"""The order in which the rules of trust apply to each minute.

They run as they stand on `Sensor`s, and `compiled.py` compiles them for long blocks. So all that this calls
uses only what numba knows, and only arithmetic that rounds alike in both.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from corrfl_producers.trust.failover import is_needed, note_takeover
from corrfl_producers.trust.findings import RawFinding
from corrfl_producers.trust.flicker import count_motion
from corrfl_producers.trust.offsets import (
    PAIRED_MIN,
    add_witnessed_step,
    compare_with_leader,
    dissent_ppm,
    room_ppm,
)
from corrfl_producers.trust.relay import may_replace_relay, trace_relay
from corrfl_producers.trust.sensor import SMALL_STEP_PPM, Sensor, Verdict
from corrfl_producers.trust.shortfall import note_shortfall
from corrfl_producers.trust.verdicts import judge, note_repeat, note_stuck
from corrfl_schemas.blocks import OFFLINE


def judge_block(
    sensors: Sequence[Sensor],
    relayed: bool,
    minutes: Sequence[int],
    readings: Sequence[Sequence[float]],
    held: Sequence[Sequence[float]],
    motion: Sequence[float],
    co2: NDArray[np.float64],
    dissent: NDArray[np.float64],
    rescaled: NDArray[np.bool_],
    sources: NDArray[np.int64],
    verdicts: NDArray[np.int8],
) -> list[RawFinding]:
    """Fill in the arrays of a `Judged` for the (minutes, sensors) `readings`."""
    findings = [(0, 0, 0, 0, 0.0, 0)][:0]  # Numba tells a list's type from its first item.
    places = range(len(sensors))
    for row in range(len(minutes)):
        minute = minutes[row]
        for place in places:
            sensor, ppm = sensors[place], readings[row][place]
            if not math.isnan(motion[row]):
                count_motion(sensor, minute, motion[row], not math.isnan(held[row][place]))
            if ppm == OFFLINE:
                sensor.verdict = (
                    Verdict.NONE.value if sensor.verdict == Verdict.TRUSTED.value else sensor.verdict
                )
            elif not math.isnan(ppm):
                verdicts[row, place] = sensor.verdict = judge(sensor, minute, ppm).value
            elif not math.isnan(held[row][place]):
                note_repeat(sensor, minute, held[row][place])
        origin = trace_relay(sensors, minute) if relayed else -1
        for place in places:
            note_stuck(sensors[place], minute, place, origin, findings)
            note_shortfall(sensors[place], minute, -1 if place == 0 < origin else place, findings)
            if len(sensors) > 1:
                add_witnessed_step(sensors, place, minute)
                compare_with_leader(sensors, place, minute, origin, findings)
        for place in places:
            sensor = sensors[place]
            fresh = sensor.trusted_at == sensor.heard_at == minute and not sensor.stuck
            if (
                fresh
                and is_needed(sensors, place, minute)
                and (not relayed or may_replace_relay(sensors, place))
            ):
                co2[row], sources[row] = room_ppm(sensors, place, minute), place
                rescaled[row] = follow_source(sensors, place, co2[row])
                note_takeover(sensors, place, minute, origin, findings)
                break
        if len(sensors) > 1:
            for sensor in sensors:
                if sensor.given_ppm:
                    dissent[row, 0], dissent[row, 1] = dissent_ppm(sensors, sensor, minute)
    return findings


def follow_source(sensors: Sequence[Sensor], place: int, ppm: float) -> bool:
    """Note that this sensor has given the room's CO₂. Returns whether the step to it may be no change of
    air."""
    sensor = sensors[place]
    if sensor.given_ppm:
        rescaled = sensor.jolted or abs(ppm - sensor.given_ppm - sensor.step_ppm) > SMALL_STEP_PPM
    else:
        rescaled = True
        for other in range(len(sensors)):
            if sensors[other].given_ppm:
                rescaled = sensors[max(place, other)].paired_min < PAIRED_MIN
                sensors[other].given_ppm = 0.0
    sensor.given_ppm = ppm
    return rescaled
