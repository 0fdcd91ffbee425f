"""Cues: the traces that people leave on sensors other than the CO₂ sensor.

Only the channels named here are cues. Any other may be driven by the CO₂ sensor, as a valve, a damper or a
fan is, and would then tell the truth in every rehearsal and fail with the sensor. Cues have the same places
and units in every room, whatever its devices, so weights outlive a device and can be compared between rooms.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numba import njit

from corrfl_stream.learning.arrays import Floats

CUES = ("motion", "people", "light", "sound", "temperature", "vapour", "voc", "eco2")
# channel: its cue, and the least and the most that a working sensor reads
_CHANNELS = {
    "pir": ("motion", 0, 1e4),
    "people": ("people", 0, 1e4),
    "light": ("light", 0, 2e5),
    "sound": ("sound", 0, 1e4),
    "temperature": ("temperature", -10, 60),
    "humidity": ("vapour", 0.01, 100),
    "voc": ("voc", 0, 1e5),
    "eco2": ("eco2", 0, 1e5),
}
CHANNELS = (*_CHANNELS, "co2")
"""The columns of a node's readings. Its `co2` only shows that the node would die with the sensor."""

_CUE_OF = np.array([CUES.index(cue) for cue, _, _ in _CHANNELS.values()])
_RANGES = np.array([bounds for _, *bounds in _CHANNELS.values()], np.float64)
_PEOPLE, _LIGHT, _TEMPERATURE, _HUMIDITY, _CO2 = map(
    CHANNELS.index, ("people", "light", "temperature", "humidity", "co2")
)

BASELINE_MIN = 720
"""Weather moves the climate and the air more than people do, so those are less their mean of this long."""
FIRST_PACE_MIN = 10
LONGEST_PACE_MIN = 60

# Columns of `NodeCues.signals`.
VALUE, HEARD_AT, PACE_MIN, BASELINE, BASELINE_WEIGHT = range(5)


def _unheard() -> Floats:
    return np.tile([np.nan, -np.inf, FIRST_PACE_MIN, 0, 0], (len(CHANNELS), 1))


@dataclass
class NodeCues:
    signals: Floats = field(default_factory=_unheard)
    """(CHANNELS, 5)"""


class Cues(NamedTuple):
    """A room's cues over m minutes. Each array is (m, CUES)."""

    total: Floats
    signals: Floats
    """How many signals make up the total. Zero means that the cue is missing."""
    apart: Floats
    """How many of those come from nodes that do not measure CO₂."""


def gather(start: int, minutes: int, nodes: Iterable[tuple[NodeCues, Floats]]) -> Cues:
    """Take in each node's readings, (minutes, CHANNELS) from `start`, with NaN where none came."""
    sums = np.zeros((3, minutes, len(CUES)))
    for node, values in nodes:
        if values.shape != (minutes, len(CHANNELS)):  # The kernel checks no bounds.
            raise ValueError(f"readings of shape {values.shape} for {minutes} minutes")
        _add_node(start, np.ascontiguousarray(values), node.signals, sums)
    return Cues(*sums)


@njit(cache=True, error_model="numpy")
def _add_node(start: int, values: Floats, signals: Floats, sums: Floats) -> None:
    for t in range(len(values)):
        minute = start + t
        if not math.isnan(values[t, _CO2]):
            signals[_CO2, HEARD_AT] = minute
        for c in range(_CO2):
            age_min = minute - signals[c, HEARD_AT]
            if _RANGES[c, 0] <= values[t, c] <= _RANGES[c, 1]:
                if age_min <= LONGEST_PACE_MIN:
                    signals[c, PACE_MIN] = max(age_min, 0.7 * signals[c, PACE_MIN])
                signals[c, VALUE], signals[c, HEARD_AT] = values[t, c], minute
            elif age_min > 2 * signals[c, PACE_MIN] + 3:
                continue
            value = signals[c, VALUE]
            if c == _HUMIDITY:
                celsius = 21.0 if math.isnan(signals[_TEMPERATURE, VALUE]) else signals[_TEMPERATURE, VALUE]
                value *= 0.06112 * math.exp(17.62 * celsius / (243.12 + celsius))  # hPa, by Magnus
            elif c == _LIGHT:
                value = math.log1p(value)
            elif c not in (_PEOPLE, _TEMPERATURE):
                value = math.sqrt(value)
            if c >= _TEMPERATURE:
                signals[c, BASELINE_WEIGHT] = min(signals[c, BASELINE_WEIGHT] + 1, BASELINE_MIN)
                signals[c, BASELINE] += (value - signals[c, BASELINE]) / signals[c, BASELINE_WEIGHT]
                value -= signals[c, BASELINE]
            sums[0, t, _CUE_OF[c]] += value
            sums[1, t, _CUE_OF[c]] += 1
            sums[2, t, _CUE_OF[c]] += signals[_CO2, HEARD_AT] < 0
