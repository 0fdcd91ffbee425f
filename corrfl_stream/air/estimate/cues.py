"""Cues: the traces that people leave on sensors other than the CO₂ sensor.

Only the channels named here are cues. Any other may be driven by the CO₂ sensor, as a valve, a damper or a
fan is, and would then tell the truth in every rehearsal and fail with the sensor. Cues have the same places
and units in every room, whatever its devices, so weights outlive a device and can be compared between rooms.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from corrfl_schemas.liveness import Event
from corrfl_stream.arrays import Floats, Ints
from corrfl_stream.compiled import Kernel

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

STUCK_MIN = 16 * 60
"""A sensor that has shown people for this long, with no change, is set aside until it changes."""

# Columns of `NodeCues.signals`.
VALUE, HEARD_AT, PACE_MIN, BASELINE, BASELINE_WEIGHT, CHANGED_AT = range(6)


def _unheard() -> Floats:
    return np.tile([np.nan, -np.inf, FIRST_PACE_MIN, 0, 0, np.inf], (len(CHANNELS), 1))


@dataclass
class NodeCues:
    signals: Floats = field(default_factory=_unheard)
    """(CHANNELS, 6)"""
    is_stuck: bool = False
    """Its motion or its count of people is set aside."""

    @property
    def heard_at(self) -> float:
        return float(self.signals[:, HEARD_AT].max())


def gather(
    room: str,
    start: int,
    minutes: int,
    nodes: Mapping[str, NodeCues],
    rows: Mapping[str, Floats],
    events: list[Event],
) -> Floats:
    """Take in each node's `rows`, (minutes, CHANNELS) from `start`, with NaN where none came.

    Returns (3, minutes, CUES): each cue's *total* over the nodes; how many *signals* make that up, where zero
    means that the cue is missing; and how many of those come from nodes *apart* from the CO₂ sensors.
    """
    sums, flips = np.zeros((3, minutes, len(CUES))), np.empty(minutes, np.int64)
    for name, values in rows.items():
        if values.shape != (minutes, len(CHANNELS)):  # The kernel checks no bounds.
            raise ValueError(f"readings of shape {values.shape} for {minutes} minutes")
        node = nodes[name]
        for flip in range(
            _add_node(start, np.ascontiguousarray(values), node.signals, node.is_stuck, sums, flips)
        ):
            node.is_stuck = not node.is_stuck
            events.append(_event(room, name, int(flips[flip]), node.is_stuck))
    return sums


def _event(room: str, node: str, minute: int, is_stuck: bool) -> Event:
    if is_stuck:
        detail = (
            f"{node} has shown people for {STUCK_MIN // 60} hours on end, and is set aside until that changes"
        )
        return Event(kind="sensor_stuck", room=room, node=node, time=minute, detail=detail)
    return Event(
        kind="sensor_mended",
        room=room,
        node=node,
        time=minute,
        detail=f"{node} changes again, and is trusted",
    )


@Kernel
def _add_node(start: int, values: Floats, signals: Floats, was_stuck: bool, sums: Floats, flips: Ints) -> int:
    """Returns how often the node became stuck or ceased to be, and puts those minutes in `flips`."""
    count = 0
    for t in range(len(values)):
        minute, is_stuck = start + t, False
        if not math.isnan(values[t, _CO2]):
            signals[_CO2, HEARD_AT] = minute
        for c in range(_CO2):
            age_min, fresh = minute - signals[c, HEARD_AT], _RANGES[c, 0] <= values[t, c] <= _RANGES[c, 1]
            if fresh:
                if age_min <= LONGEST_PACE_MIN:
                    signals[c, PACE_MIN] = max(age_min, 0.7 * signals[c, PACE_MIN])
                # One that comes back after a silence has not been seen to stay on, unless it was stuck
                # already.
                if values[t, c] != signals[c, VALUE] or (age_min > 2 * LONGEST_PACE_MIN and not was_stuck):
                    signals[c, CHANGED_AT] = minute
                signals[c, VALUE], signals[c, HEARD_AT] = values[t, c], minute
            if (
                c <= _PEOPLE
                and signals[c, VALUE] > 0
                and signals[c, HEARD_AT] - signals[c, CHANGED_AT] >= STUCK_MIN
            ):
                is_stuck = True
                continue
            if not fresh and age_min > 2 * signals[c, PACE_MIN] + 3:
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
        if is_stuck != was_stuck:
            flips[count], count, was_stuck = minute, count + 1, is_stuck
    return count
