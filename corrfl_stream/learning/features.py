"""A node's readings and the room's labels, turned minute by minute into the forecaster's inputs.

This module needs only numpy. Its per-minute functions keep to what numba compiles, so that a worker runs
them as machine code and a node on site runs the very same lines as plain Python.

A *signal* is one of the node's channels or, last, the labels.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from corrfl_stream.learning.arrays import Floats, Weights
from corrfl_stream.learning.recipe import Recipe

HIDDEN = 16
LAGS = 5
"""Readings of each signal that a sample holds."""
LONG_LAGS_MIN = (7, 10, 15, 30, 60)
CLIP = 6.0
DEVIATION_FLOOR = 0.01
MEDIAN_SAMPLES = 256
NEVER = -1e15

AIR_PPM = (250.0, 10_000.0)
ANY_RANGE = (-1e9, 1e9)
RANGES = {"co2": AIR_PPM}
PAPER_RANGES = {
    "temperature": (0.0, 40.0),
    "humidity": (0.0, 99.0),
    "pressure": (950.0, 1200.0),
    "co2": (300.0, 5000.0),
    "pir": (0.0, 12.0),
    "pir_cnt": (0.0, 12.0),
}

# Columns of `Features.signals`.
LOW, HIGH, INTERVAL, CARRY, NEWEST, NEWEST_AT, READINGS = range(7)
# Rows of `Features.moments`.
COUNT, MEAN, VARIANCE = range(3)
# Entries of `Features.status`.
PAPER, HORIZON, NEXT_MINUTE, HEARD_AT, BASE_PPM, UNIT_PPM = range(6)


def carry_min(interval_min: int) -> int:
    """How long a reading stands in for later ones: through one missed reading, and some jitter."""
    return 2 * interval_min + 3


def valid_range(recipe: Recipe, channel: str) -> tuple[float, float]:
    return (PAPER_RANGES if recipe.preset == "paper" else RANGES).get(channel, ANY_RANGE)


def valid_labels(recipe: Recipe, labels: Floats) -> Floats:
    """The labels, with NaN for what no room's air can hold."""
    low, high = valid_range(recipe, "co2")
    return np.where((labels >= low) & (labels <= high), labels, np.nan)


def columns(recipe: Recipe, channels: tuple[str, ...]) -> tuple[str, ...]:
    """The names of the inputs. A name means the same in every group; no channel's name has a slash."""
    if recipe.preset == "paper":
        parts = [*(f"lag{k}" for k in range(LAGS)), "change1", f"change{LAGS - 1}"]
        return tuple(f"{channel}/{part}" for channel in channels for part in parts)
    parts = ["level", *(f"change{k}" for k in range(1, LAGS))]
    short = [f"{signal}/{part}" for signal in (*channels, "labels/co2") for part in parts]
    return (*short, *(f"labels/co2/change{lag}min" for lag in LONG_LAGS_MIN))


@dataclass
class Features:
    """All that one node remembers of its readings."""

    status: Floats
    signals: Floats
    """(signals, 7)"""
    history: Floats
    """(minutes, signals), a ring by minute: the value that stood then, or NaN."""
    moments: Floats
    """(3, columns) for the default's scaling; (MEDIAN_SAMPLES, signals) past readings for the paper's."""

    @classmethod
    def start(
        cls, recipe: Recipe, channels: tuple[str, ...], interval_min: int = 1, label_interval_min: int = 1
    ) -> "Features":
        paper = recipe.preset == "paper"
        intervals = [(channel, interval_min) for channel in channels] + [("co2", label_interval_min)]
        signals = [
            (*valid_range(recipe, name), every, carry_min(every), np.nan, NEVER, 0)
            for name, every in intervals
        ]
        slowest = max(interval_min, label_interval_min)
        reach = max(LONG_LAGS_MIN[-1], LAGS * slowest) + carry_min(slowest)
        return cls(
            status=np.array([paper, recipe.horizon_min, NEVER, NEVER, 0, 1], np.float64),
            signals=np.array(signals, np.float64),
            history=np.full((1 << reach.bit_length(), len(signals)), np.nan),
            moments=np.zeros(
                (MEDIAN_SAMPLES, len(signals)) if paper else (3, len(columns(recipe, channels)))
            ),
        )

    def forecast(self, minute: int, reading: Floats, label: float, weights: Weights) -> float:
        """Take in one minute, later than any before, and forecast with fixed weights; NaN if it cannot."""
        layers = weights.reshape(-1, HIDDEN)
        inputs = np.zeros(len(layers) - 1, np.float32)
        if not step(minute, reading, label, self.status, self.signals, self.history, self.moments, inputs):
            return math.nan
        return to_ppm(float(np.maximum(inputs @ layers[:-1], 0) @ layers[-1]), self.status)


def step(
    minute: int,
    reading: Floats,
    label: float,
    status: Floats,
    signals: Floats,
    history: Floats,
    moments: Floats,
    inputs: NDArray[np.float32],
) -> bool:
    """Take in one minute and write its inputs. False if the readings or the labels are too old to use."""
    paper = status[PAPER] > 0
    labels = len(signals) - 1
    ring = len(history) - 1
    for skipped in range(max(int(status[NEXT_MINUTE]), minute - ring), minute):
        for s in range(labels + 1):
            history[skipped & ring, s] = _standing(skipped, s, paper, status, signals, moments)
    status[NEXT_MINUTE] = minute + 1

    for s in range(labels + 1):
        value = label if s == labels else reading[s]
        if s < labels and not math.isnan(value):
            status[HEARD_AT] = minute
        if signals[s, LOW] <= value <= signals[s, HIGH]:
            signals[s, NEWEST] = value
            signals[s, NEWEST_AT] = minute
            if paper:
                _keep_for_median(value, s, signals, moments)
    for s in range(labels + 1):
        history[minute & ring, s] = _standing(minute, s, paper, status, signals, moments)

    label_age = minute - signals[labels, NEWEST_AT]
    if minute - status[HEARD_AT] > signals[0, CARRY] or label_age > signals[labels, CARRY]:
        return False
    if paper:
        _paper_inputs(minute, history, inputs)
    else:
        _default_inputs(minute, signals, history, moments, inputs)
        status[BASE_PPM] = signals[labels, NEWEST]
        status[UNIT_PPM] = 10 * math.sqrt((status[HORIZON] + label_age) / 5)
    return True


def to_ppm(output: float, status: Floats) -> float:
    """The forecast that the network's output stands for, at the newest minute."""
    if status[PAPER] > 0:
        return min(output, AIR_PPM[1]) if output > 0 else 0.0
    change = 0.0 if math.isnan(output) else output * status[UNIT_PPM]
    return float(min(max(status[BASE_PPM] + change, AIR_PPM[0]), AIR_PPM[1]))


def _standing(minute: int, s: int, paper: bool, status: Floats, signals: Floats, past: Floats) -> float:
    """The value that stands for signal s at this minute, or NaN."""
    age = minute - signals[s, NEWEST_AT]
    if not paper:
        return float(signals[s, NEWEST]) if age <= signals[s, CARRY] else math.nan
    if minute - status[HEARD_AT] > signals[0, CARRY] or signals[s, READINGS] == 0:
        return math.nan
    if age < signals[s, INTERVAL]:
        return float(signals[s, NEWEST])
    readings = int(signals[s, READINGS])
    return float(
        np.sort(past[: (readings - 1) // _stride(readings) + 1, s])[(readings - 1) // _stride(readings) // 2]
    )


def _stride(readings: int) -> int:
    stride = 1
    while readings > stride * MEDIAN_SAMPLES:
        stride *= 2
    return stride


def _keep_for_median(value: float, s: int, signals: Floats, past: Floats) -> None:
    """Keep an evenly spaced sample of the whole past, thinning it by half whenever it is full."""
    before = int(signals[s, READINGS])
    signals[s, READINGS] += 1
    stride = _stride(before + 1)
    if stride > _stride(before):
        for i in range(MEDIAN_SAMPLES // 2):
            past[i, s] = past[2 * i, s]
    if before % stride == 0:
        past[before // stride, s] = value


def _paper_inputs(minute: int, history: Floats, inputs: NDArray[np.float32]) -> None:
    ring = len(history) - 1
    for s in range(history.shape[1] - 1):
        first = s * (LAGS + 2)
        value = 0.0
        for k in range(LAGS):
            if not math.isnan(history[(minute - k) & ring, s]):
                value = history[(minute - k) & ring, s]
            inputs[first + k] = value
        inputs[first + LAGS] = inputs[first] - inputs[first + 1]
        inputs[first + LAGS + 1] = inputs[first] - inputs[first + LAGS - 1]


def _default_inputs(
    minute: int, signals: Floats, history: Floats, moments: Floats, inputs: NDArray[np.float32]
) -> None:
    ring = len(history) - 1
    column = at = 0
    now = 0.0
    for s in range(len(signals)):
        now = history[minute & ring, s]
        at = int(signals[s, NEWEST_AT])
        interval = int(signals[s, INTERVAL])
        inputs[column] = _scaled(now, column, moments)
        for k in range(1, LAGS):
            earlier = history[(at - k * interval + interval // 2) & ring, s]
            inputs[column + k] = _scaled(now - earlier, column + k, moments)
        column += LAGS
    for lag in LONG_LAGS_MIN:
        inputs[column] = _scaled(now - history[(at - lag) & ring, len(signals) - 1], column, moments)
        column += 1


def _scaled(value: float, column: int, moments: Floats) -> float:
    if math.isnan(value):
        return 0.0
    moments[COUNT, column] += 1
    share = 1 / moments[COUNT, column]
    away = value - moments[MEAN, column]
    moments[MEAN, column] += share * away
    moments[VARIANCE, column] = (1 - share) * (moments[VARIANCE, column] + share * away * away)
    deviation = max(math.sqrt(moments[VARIANCE, column]), DEVIATION_FLOOR)
    return float(min(max((value - moments[MEAN, column]) / deviation, -CLIP), CLIP))
