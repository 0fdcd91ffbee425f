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
from corrfl_producers.trust.offsets import add_witnessed_step, compare_with_leader, corrected_ppm
from corrfl_producers.trust.relay import may_replace_relay, trace_relay
from corrfl_producers.trust.sensor import Sensor
from corrfl_producers.trust.verdicts import count_motion, judge, note_stuck


def judge_block(
    sensors: Sequence[Sensor],
    relayed: bool,
    minutes: Sequence[int],
    readings: Sequence[Sequence[float]],
    motion: Sequence[float],
    co2: NDArray[np.float64],
    sources: NDArray[np.int64],
    verdicts: NDArray[np.int8],
) -> list[RawFinding]:
    """Fill in `co2`, `sources` and `verdicts` for the (minutes, sensors) `readings`."""
    findings = [(0, 0, 0, 0, 0.0, 0)][:0]  # Numba tells a list's type from its first item.
    places = range(len(sensors))
    for row in range(len(minutes)):
        minute = minutes[row]
        for place in places:
            sensor, ppm = sensors[place], readings[row][place]
            if not math.isnan(motion[row]):
                count_motion(sensor, minute, motion[row])
            if not math.isnan(ppm):
                verdicts[row, place] = sensor.verdict = judge(sensor, minute, ppm).value
        origin = trace_relay(sensors, minute) if relayed else -1
        for place in places:
            note_stuck(sensors[place], minute, place, origin, findings)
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
                co2[row], sources[row] = corrected_ppm(sensor, minute), place
                note_takeover(sensors, place, minute, origin, findings)
                break
    return findings
