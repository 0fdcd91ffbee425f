"""A node's readings and the room's labels, turned minute by minute into the forecaster's inputs.

This module needs only numpy. Its per-minute functions keep to what numba compiles, so that a worker runs
them as machine code and a node on site runs the very same lines as plain Python.

A *signal* is one of the node's channels or, last, the labels.
"""

import math
from dataclasses import dataclass

import numpy as np

from corrfl_stream.learning.arrays import Floats, Weights
from corrfl_stream.learning.forecast import past_median, scaling
from corrfl_stream.learning.recipe import Recipe

HIDDEN = 16
PAPER_LAGS = 5
CHANNEL_LAGS_MIN = (2, 8, 30)
LABEL_LAGS_MIN = (1, 2, 3, 4, 7, 10, 15, 30, 60)
CHANNEL_GAIN = 0.6
"""Most of what can be forecast is in the labels, so a channel starts with a softer voice."""
NEVER = -1e15

# A sensor that has drifted reads well under the outdoor level, and its changes still tell.
AIR_PPM = (150.0, 10_000.0)
ANY_RANGE = (-1e9, 1e9)
RANGES = {"co2": AIR_PPM, "temperature": (-40.0, 80.0), "humidity": (0.01, 100.0), "pressure": (1.0, 1e6)}
PAPER_RANGES = {
    "temperature": (0.0, 40.0),
    "humidity": (0.0, 99.0),
    "pressure": (950.0, 1200.0),
    "co2": (300.0, 5000.0),
    "pir": (0.0, 12.0),
}

# Columns of `Features.signals`.
LOW, HIGH, INTERVAL, CARRY, NEWEST, NEWEST_AT, READINGS = range(7)
# Entries of `Features.status`. A forecast is BASE_PPM + output × UNIT_PPM.
PAPER, HORIZON, NEXT_MINUTE, HEARD_AT, BASE_PPM, UNIT_PPM = range(6)

State = tuple[Floats, Floats, Floats, Floats, Floats]
"""The fields of `Features`, in a form that numba takes."""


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
        parts = [*(f"lag{k}" for k in range(PAPER_LAGS)), "change1", f"change{PAPER_LAGS - 1}"]
        return tuple(f"{channel}/{part}" for channel in channels for part in parts)
    names = []
    for signal, lags in [*((c, CHANNEL_LAGS_MIN) for c in channels), ("labels/co2", LABEL_LAGS_MIN)]:
        names += [f"{signal}/level", *(f"{signal}/change{lag}" for lag in lags)]
    return (*names, "one")


def shared_places(old: tuple[str, ...], new: tuple[str, ...]) -> tuple[list[int], list[int]]:
    """Where the names that both have stand in each."""
    shared = [name for name in new if name in old]
    return [old.index(name) for name in shared], [new.index(name) for name in shared]


def _history_min(interval_min: int) -> int:
    """A power of two, beyond the longest lag from the oldest reading that is still carried."""
    reach = max(LABEL_LAGS_MIN[-1], len(LABEL_LAGS_MIN) * interval_min) + carry_min(interval_min)
    return 1 << reach.bit_length()


@dataclass
class Features:
    """All that one node remembers of its readings."""

    status: Floats
    signals: Floats
    """(signals, 7)"""
    history: Floats
    """(minutes, signals), a ring by minute: the value that stood then, or NaN."""
    past: Floats
    """The samples of `past_median`; empty in the default preset."""
    moments: Floats
    """Those of `scaling`, with the newest minute's inputs as they were before it."""

    @classmethod
    def start(
        cls, recipe: Recipe, channels: tuple[str, ...], interval_min: int = 1, label_interval_min: int = 1
    ) -> "Features":
        paper = recipe.preset == "paper"
        intervals = [*((channel, interval_min) for channel in channels), ("co2", label_interval_min)]
        signals = [(*valid_range(recipe, c), i, carry_min(i), np.nan, NEVER, 0) for c, i in intervals]
        return cls(
            status=np.array([paper, recipe.horizon_min, NEVER, NEVER, 0, 1], np.float64),
            signals=np.array(signals, np.float64),
            history=np.full((_history_min(max(interval_min, label_interval_min)), len(signals)), np.nan),
            past=past_median.start(len(signals) if paper else 0),
            moments=_start_scaling(columns(recipe, channels), paper),
        )

    @property
    def arrays(self) -> State:
        return self.status, self.signals, self.history, self.past, self.moments

    @property
    def intervals_min(self) -> tuple[int, int]:
        """The node's, and the labels'."""
        return int(self.signals[0, INTERVAL]), int(self.signals[-1, INTERVAL])

    def set_intervals(self, interval_min: int, label_interval_min: int) -> None:
        self.signals[:-1, INTERVAL], self.signals[:-1, CARRY] = interval_min, carry_min(interval_min)
        self.signals[-1, [INTERVAL, CARRY]] = label_interval_min, carry_min(label_interval_min)
        length = _history_min(max(interval_min, label_interval_min))
        if length > len(self.history):
            minutes = int(self.status[NEXT_MINUTE]) + np.arange(-len(self.history), 0)
            longer = np.full((length, len(self.signals)), np.nan)
            longer[minutes % length] = self.history[minutes % len(self.history)]
            self.history = longer

    def with_channels(self, recipe: Recipe, old: tuple[str, ...], new: tuple[str, ...]) -> "Features":
        """A copy that reads the `new` channels, and remembers all about the labels and those that stay."""
        made = Features.start(recipe, new, *self.intervals_min)
        made.status[:] = self.status
        made.history = np.full((len(self.history), len(made.signals)), np.nan)
        ours, theirs = shared_places((*old, "/labels"), (*new, "/labels"))
        made.signals[theirs], made.history[:, theirs] = self.signals[ours], self.history[:, ours]
        if len(self.past):
            made.past[theirs] = self.past[ours]
        scaled = self.moments.shape[1], made.moments.shape[1]
        ours, theirs = shared_places(columns(recipe, old)[: scaled[0]], columns(recipe, new)[: scaled[1]])
        made.moments[:, theirs] = self.moments[:, ours]
        return made

    def forecast(self, minute: int, reading: Floats, label: float, weights: Weights) -> float:
        """Take in one minute, later than any before, and forecast with fixed weights; NaN if it cannot."""
        layers = weights.reshape(-1, HIDDEN)
        inputs = np.zeros(len(layers) - 1, np.float32)
        if not step(minute, reading, label, self.arrays, inputs):
            return math.nan
        return to_ppm(float(np.maximum(inputs @ layers[:-1], 0) @ layers[-1]), self.status)


def step(minute: int, reading: Floats, label: float, state: State, inputs: Weights) -> bool:
    """Take in one minute and write its inputs. False if the readings or the labels are too old to use."""
    status, signals, history, past, moments = state
    paper = status[PAPER] > 0
    labels = len(signals) - 1
    for skipped in range(max(int(status[NEXT_MINUTE]), minute - len(history)), minute):
        _record(skipped, status, signals, history, past)
    status[NEXT_MINUTE] = minute + 1

    for s in range(labels + 1):
        value = label if s == labels else reading[s]
        if s < labels and not math.isnan(value):
            status[HEARD_AT] = minute
        # A channel that has only ever read zero may be warming up, and has told nothing either way.
        waking = value == 0 and signals[s, READINGS] == 0 and not paper
        if signals[s, LOW] <= value <= signals[s, HIGH] and not waking:
            if paper:
                past_median.keep(past[s], int(signals[s, READINGS]), value)
            signals[s, NEWEST], signals[s, NEWEST_AT] = value, minute
            signals[s, READINGS] += 1
    _record(minute, status, signals, history, past)

    if not is_fresh(minute, status, signals):
        return False
    if paper:
        _paper_values(minute, history, moments[scaling.VALUE])
        scaling.standardise(moments, inputs)
    else:
        _default_values(minute, signals, history, moments[scaling.VALUE])
        scaling.scale(moments, inputs)
        inputs[-1] = 1
        horizon, label_age = status[HORIZON], minute - signals[labels, NEWEST_AT]
        status[BASE_PPM] = signals[labels, NEWEST]
        # CO₂ moves further over a longer horizon, and from an older label.
        status[UNIT_PPM] = 10 * math.sqrt(math.sqrt(horizon / 5) * (horizon + label_age) / horizon)
    return True


def is_fresh(minute: int, status: Floats, signals: Floats) -> bool:
    """Whether the newest reading and the newest label still stand at this minute."""
    heard = minute - status[HEARD_AT] <= signals[0, CARRY]
    return bool(heard and minute - signals[-1, NEWEST_AT] <= signals[-1, CARRY])


def to_ppm(output: float, status: Floats) -> float:
    """The forecast that the network's output stands for, at the newest minute."""
    change = 0.0 if math.isnan(output) else output * status[UNIT_PPM]
    # The paper's floor is its last ReLU.
    return float(min(max(status[BASE_PPM] + change, 0.0 if status[PAPER] > 0 else AIR_PPM[0]), AIR_PPM[1]))


def _record(minute: int, status: Floats, signals: Floats, history: Floats, past: Floats) -> None:
    """Write what stands for each signal at this minute. The default carries a value; the paper fills in."""
    for s in range(len(signals)):
        age = minute - signals[s, NEWEST_AT]
        value = math.nan
        if status[PAPER] == 0:
            if age <= signals[s, CARRY]:
                value = signals[s, NEWEST]
        elif minute - status[HEARD_AT] <= signals[0, CARRY] and signals[s, READINGS] > 0:
            due = age >= signals[s, INTERVAL]
            value = past_median.median(past[s], int(signals[s, READINGS])) if due else signals[s, NEWEST]
        history[minute & (len(history) - 1), s] = value


def _start_scaling(names: tuple[str, ...], paper: bool) -> Floats:
    measured = [name for name in names if name != "one"]
    gains = [1.0 if paper or name.startswith("labels/co2/") else CHANNEL_GAIN for name in measured]
    return scaling.start([paper or name.endswith("/level") for name in measured], gains)


def _paper_values(minute: int, history: Floats, values: Floats) -> None:
    ring = len(history) - 1
    for s in range(history.shape[1] - 1):
        first = s * (PAPER_LAGS + 2)
        value = 0.0
        for k in range(PAPER_LAGS):
            if not math.isnan(history[(minute - k) & ring, s]):
                value = history[(minute - k) & ring, s]
            values[first + k] = value
        values[first + PAPER_LAGS] = values[first] - values[first + 1]
        values[first + PAPER_LAGS + 1] = values[first] - values[first + PAPER_LAGS - 1]


def _default_values(minute: int, signals: Floats, history: Floats, values: Floats) -> None:
    ring = len(history) - 1
    column = 0
    for s in range(len(signals)):
        is_label = s == len(signals) - 1
        now = history[minute & ring, s]
        values[column] = now
        column += 1
        # Lags count back from the newest reading, so a slow sensor's inputs hold still between readings.
        at, interval = int(signals[s, NEWEST_AT]), int(signals[s, INTERVAL])
        for k in range(len(LABEL_LAGS_MIN) if is_label else len(CHANNEL_LAGS_MIN)):
            lag = LABEL_LAGS_MIN[k] if is_label else CHANNEL_LAGS_MIN[k]
            # Each lag reaches at least one reading further back, and lands between two, clear of jitter.
            lag = max(lag, (k + 1) * interval - interval // 2)
            values[column] = now - history[(at - lag) & ring, s]
            column += 1
