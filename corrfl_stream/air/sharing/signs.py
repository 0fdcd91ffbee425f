"""Signs of use: a room's cues, put so that they mean the same in any room.

One motion sensor says 0 or 1 and another counts, and a lit room has 40 lux here and 700 there. So presence is
whether anyone shows at all, and light and sound run from 0 to 1 between the room's own lowest and highest.
Warmth is the temperature less its 12-hour mean.
"""

import math

import numpy as np

from corrfl_schemas.sensing import WEEK_MIN
from corrfl_stream.air import minute
from corrfl_stream.air.estimate.regression import AVERAGE
from corrfl_stream.air.minute import MOTION, PEOPLE, TEMPERATURE, Minute
from corrfl_stream.arrays import Floats
from corrfl_stream.compiled import compiled, inlined

SIGNS = ("presence", "light", "sound", "warmth")
PRESENCE, LIGHT, SOUND, WARMTH = range(SIGN_COUNT := len(SIGNS))
LEAST_SPANS = (2.0, 0.5)
"""The least difference between an empty room and one in use, in the units of the light and sound cues."""
LEAST_SEEN_MIN = 30
"""A motion sensor that has shown less presence than this in a week may be blind."""
_TRACE_20, _TRACE_60 = 1, 2
"""The traces with half-lives of 20 and 60 minutes."""


def no_spans() -> Floats:
    """For light and for sound, the lowest and the highest value of late."""
    return np.tile([np.inf, -np.inf], (2, 1))


@inlined
def read_signs(now: Minute, spans: Floats, seen_min: Floats, signs: Floats) -> None:
    """Fill `signs` from the minute's cues. A sign that is missing is NaN."""
    total, nodes = now["cue_total"], now["cue_nodes"]
    signs[PRESENCE] = signs[LIGHT] = signs[SOUND] = signs[WARMTH] = math.nan
    if nodes[MOTION] + nodes[PEOPLE]:
        signs[PRESENCE] = total[MOTION] + total[PEOPLE] > 0
        seen_min[0] += signs[PRESENCE] - seen_min[0] / WEEK_MIN
    for row, cue in enumerate((minute.LIGHT, minute.SOUND)):
        if nodes[cue]:
            signs[LIGHT + row] = _within(spans[row], total[cue] / nodes[cue], LEAST_SPANS[row])
    if nodes[TEMPERATURE]:
        signs[WARMTH] = total[TEMPERATURE] / nodes[TEMPERATURE]


@compiled
def _within(span: Floats, value: float, least: float) -> float:
    """From 0 to 1, where the value lies in the span, or NaN while the cue has hardly moved.

    The span widens at once to hold the value, and closes in over a week.
    """
    lowest, highest = min(span[0], value), max(span[1], value)
    span[0], span[1] = lowest + (value - lowest) / WEEK_MIN, highest + (value - highest) / WEEK_MIN
    return (value - lowest) / max(highest - lowest, least) if highest - lowest >= least / 2 else math.nan


@compiled
def lit(traces: Floats, there: int, seen_min: float) -> float:
    """From 0 to 1, how much use light and sound have lately shown. NaN with warmth alone, which cannot tell.

    Daylight and traffic also make light and sound, so they count only without presence to go by.
    """
    share = 0.0 if there >> PRESENCE & 1 else math.nan
    if share == 0 and seen_min >= LEAST_SEEN_MIN:
        return share
    for sign in (LIGHT, SOUND):
        if there >> sign & 1:
            own = min(2 * max(traces[sign, AVERAGE, _TRACE_20], traces[sign, AVERAGE, _TRACE_60]), 1.0)
            share = share if share > own else own
    return share
