"""The same rules, compiled by numba, on a record array with the fields of `Sensor`."""

import zlib
from collections.abc import Callable
from dataclasses import fields
from inspect import getmembers, isfunction
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable
from numpy.typing import NDArray

from corrfl_producers.trust import calm, failover, flicker, offsets, relay, rules, sensor, shortfall, verdicts
from corrfl_producers.trust.findings import RawFinding
from corrfl_producers.trust.sensor import Sensor

_COLUMNS = [(field.name, field.type) for field in fields(Sensor) if field.type is not str]
_RECORD = np.dtype(_COLUMNS, align=True)
_numbers = attrgetter(*(name for name, _ in _COLUMNS))

for _module in (calm, failover, flicker, offsets, relay, rules, sensor, shortfall, verdicts):
    for _, _rule in getmembers(_module, isfunction):
        if _rule.__module__ == _module.__name__:
            register_jitable(_rule)


def _compile(checksum: int) -> Callable[..., list[RawFinding]]:
    @njit(cache=True)
    def run(*arguments: Any) -> list[RawFinding]:
        _ = checksum  # numba's cache watches only this file and the closure.
        return rules.judge_block(*arguments)

    return run


_judge_block = _compile(
    zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))
)


def judge_block(
    sensors: list[Sensor],
    relayed: bool,
    minutes: NDArray[np.int64],
    readings: NDArray[np.float64],
    held: NDArray[np.float64],
    motion: NDArray[np.float64],
    *results: NDArray[np.generic],
) -> list[RawFinding]:
    records = np.array(list(map(_numbers, sensors)), _RECORD)
    # Copies, so that every caller's arrays are of one type to numba.
    block = (
        np.array(minutes, np.int64),
        np.array(readings, np.float64, order="C"),
        np.array(held, np.float64, order="C"),
        np.array(motion, np.float64),
    )
    findings = _judge_block(records, relayed, *block, *results)
    sensors[:] = [Sensor(old.name, *row) for old, row in zip(sensors, records.tolist(), strict=True)]
    return findings
