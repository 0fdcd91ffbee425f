"""Signs of use: a room's cues, put so that they mean the same in any room.

One motion sensor says 0 or 1 and another counts, and a lit room has 40 lux here and 700 there. So presence is
whether anyone shows at all, and light and sound run from 0 to 1 between the room's own lowest and highest.
Warmth is the temperature less its 12-hour mean.
"""

import math

import numpy as np

from corrfl_stream.air.estimate.cues import CUES
from corrfl_stream.arrays import Floats
from corrfl_stream.compiled import compiled
from corrfl_stream.local_week import WEEK_MIN

SIGNS = ("presence", "light", "sound", "warmth")
PRESENCE, LIGHT, SOUND, WARMTH = range(SIGN_COUNT := len(SIGNS))
_MOTION, _PEOPLE, _LIGHT, _SOUND, _TEMPERATURE = map(
    CUES.index, ("motion", "people", "light", "sound", "temperature")
)
LEAST_SPANS = (2.0, 0.5)
"""Of light and of sound, in the cue's units: less than this is not the gap from empty to in use."""
LEAST_SEEN_MIN = 30
"""A motion sensor that has shown less presence than this in a week may be blind."""


def no_spans() -> Floats:
    """(light and sound, lowest and highest)"""
    return np.tile([np.inf, -np.inf], (2, 1))


@compiled
def read_signs(total: Floats, signals: Floats, spans: Floats, seen_min: Floats, signs: Floats) -> None:
    """From one minute's cues. A sign that is missing is NaN."""
    signs[:] = math.nan
    if signals[_MOTION] + signals[_PEOPLE]:
        signs[PRESENCE] = total[_MOTION] + total[_PEOPLE] > 0
        seen_min[0] += signs[PRESENCE] - seen_min[0] / WEEK_MIN
    for row, cue in enumerate((_LIGHT, _SOUND)):
        if signals[cue]:
            signs[LIGHT + row] = _within(spans[row], total[cue] / signals[cue], LEAST_SPANS[row])
    if signals[_TEMPERATURE]:
        signs[WARMTH] = total[_TEMPERATURE] / signals[_TEMPERATURE]


@compiled
def _within(span: Floats, value: float, least: float) -> float:
    """The ends give way at once, and close in over a week. A cue that has hardly moved is no sign yet."""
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
            own = min(2 * max(traces[sign, 0, 1], traces[sign, 0, 2]), 1.0)
            share = share if share > own else own
    return share
