"""The course of CO₂ over the last hour: its level smoothed over several times, and how restless it is.

A course is one row of numbers. It moves a minute at a time, so that it means the same at any interval.
"""

import math

import numpy as np

from corrfl_stream.arrays import Floats
from corrfl_stream.compiled import compiled

SMOOTHED_MIN = (2, 5, 15, 45)
STEP_MIN = 5
"""Restlessness is the mean size of a step of this length."""
RESTLESS_MIN = (15, 90)
FIRST_STEP_PPM = 12.0
"""The step that is assumed at first. It is that of a room in use, so the first bands are wide."""
TRAIL_MIN = 64

# Entries of a course.
MINUTE, PPM, GAP_MIN = range(3)  # Its newest minute, the CO₂ then, and the gap before the newest reading.
SMOOTHED = 3  # The first of the moving averages.
MEAN_2, MEAN_5, MEAN_15, MEAN_45 = range(SMOOTHED, SMOOTHED + len(SMOOTHED_MIN))
RESTLESS = MEAN_45 + 1  # The first of the mean steps.
RESTLESS_15, RESTLESS_90 = range(RESTLESS, RESTLESS + len(RESTLESS_MIN))
TRAIL = RESTLESS_90 + 1  # The start of a ring with the CO₂ of each minute.
SIZE = TRAIL + TRAIL_MIN

_SMOOTHED_GAINS = tuple(-math.expm1(-1 / minutes) for minutes in SMOOTHED_MIN)
_RESTLESS_GAINS = tuple(-math.expm1(-1 / minutes) for minutes in RESTLESS_MIN)


def start() -> Floats:
    course = np.zeros(SIZE)
    course[MINUTE], course[GAP_MIN] = -(2.0**40), 2.0**40
    return course


@compiled
def restart(course: Floats, minute: int, ppm: float) -> None:
    """Begin at `ppm`, with no trend."""
    course[MINUTE], course[PPM] = minute, ppm
    for i in range(SMOOTHED, SIZE):
        course[i] = FIRST_STEP_PPM if RESTLESS <= i < TRAIL else ppm


@compiled
def branch(course: Floats, original: Floats, minute: int, ppm: float) -> None:
    """Begin at `ppm` with the trend of `original`, so that a jump from one to the other is no trend."""
    shift_ppm = ppm - original[PPM]
    course[MINUTE], course[PPM] = minute, ppm
    for i in range(SMOOTHED, TRAIL):
        course[i] = original[i] + (shift_ppm if i < RESTLESS else 0.0)
    for ago_min in range(TRAIL_MIN):
        course[TRAIL + (minute - ago_min) % TRAIL_MIN] = before(original, ago_min) + shift_ppm


@compiled
def shift(course: Floats, by_ppm: float) -> None:
    """Move the whole course, so that a step of this size is no trend."""
    course[PPM] += by_ppm
    for i in range(SMOOTHED, SIZE):
        if not RESTLESS <= i < TRAIL:
            course[i] += by_ppm


@compiled
def extend(course: Floats, ppm: float) -> None:
    """Add the next minute."""
    course[MINUTE] += 1
    course[PPM] = course[TRAIL + int(course[MINUTE]) % TRAIL_MIN] = ppm
    for i, gain in enumerate(_SMOOTHED_GAINS):
        course[SMOOTHED + i] += gain * (ppm - course[SMOOTHED + i])
    step_ppm = abs(ppm - before(course, STEP_MIN))
    for i, gain in enumerate(_RESTLESS_GAINS):
        course[RESTLESS + i] += gain * (step_ppm - course[RESTLESS + i])


@compiled
def before(course: Floats, ago_min: int) -> float:
    return float(course[TRAIL + (int(course[MINUTE]) - ago_min) % TRAIL_MIN])


@compiled
def usual_step_ppm(course: Floats) -> float:
    """The usual size of a step. It is never zero, as a sensor that rests still has a last digit."""
    return float(course[RESTLESS_15] + course[RESTLESS_90]) / 2 + 2
