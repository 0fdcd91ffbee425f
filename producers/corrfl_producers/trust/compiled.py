"""The same rules, compiled by numba, on a record array with the fields of `Sensor`."""

from dataclasses import fields
from inspect import getmembers, isfunction
from operator import attrgetter

import numpy as np
from numba import njit
from numba.extending import register_jitable
from numpy.typing import NDArray

from corrfl_producers.trust import rules
from corrfl_producers.trust.sensor import Sensor

_COLUMNS = [(field.name, field.type) for field in fields(Sensor) if field.type is not str]
_RECORD = np.dtype(_COLUMNS, align=True)
_numbers = attrgetter(*(name for name, _ in _COLUMNS))

for _, _rule in getmembers(rules, isfunction):
    register_jitable(_rule)
_judge_block = njit(cache=True)(rules.judge_block)


def judge_block(
    sensors: list[Sensor],
    relayed: bool,
    minutes: NDArray[np.int64],
    readings: NDArray[np.float64],
    motion: NDArray[np.float64],
    *results: NDArray[np.generic],
) -> list[rules.Noted]:
    records = np.array([_numbers(sensor) for sensor in sensors], _RECORD)
    # Copies, so that every caller's arrays are of one type to numba.
    block = (
        np.array(minutes, np.int64),
        np.array(readings, np.float64, order="C"),
        np.array(motion, np.float64),
    )
    noted: list[rules.Noted] = _judge_block(records, relayed, *block, *results)  # type: ignore[arg-type]
    sensors[:] = [Sensor(sensor.name, *row) for sensor, row in zip(sensors, records.tolist(), strict=True)]
    return noted
