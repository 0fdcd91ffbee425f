"""What a fan that follows `ventilate` does to the room's air, and what that means for the estimate.

While the sensor works, the fan holds CO₂ just under the threshold. Without the sensor it runs whenever the
room is in use, and the air is fresher. An estimate that had learned the first would be wrong about the
second. So it learns from the *shadow*: the CO₂ that the room would have if its fan were already run without
the sensor. The shadow is the reading plus a *gap*, which a mass balance follows from both signals.

The fan does not report. Its effect is learned from how the slope of CO₂ changes when the signal does. Where
nothing answers the signal, as in a recording, the gap stays zero.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from corrfl_schemas.sensing import DAY_MIN
from corrfl_stream.air.estimate.estimator import LEAST_PPM
from corrfl_stream.air.minute import MEASURED, Minute
from corrfl_stream.arrays import Floats
from corrfl_stream.compiled import inlined

DELAYS_MIN = (1, 2, 3, 5, 7, 10, 15)
"""The fan's delays that are tried."""
DELAYS = len(DELAYS_MIN)
SENSOR_LAG_MIN = 3.0
RING_MIN = 16
STEP_MIN, LONGEST_STEP_MIN = 5, 35
"""A *step* is the stretch between two readings this far apart, over which a slope is taken."""
LEAST_EXCESS_PPM = 100.0

FAN_NOW, FAN_BEFORE, SLOPE_BEFORE, EXCESS, CONSTANT, SLOPE = range(COLUMNS := 6)
"""The inputs and the target of the regression. A fan's input is its share of the step, times the excess."""
HALF_LIFE_MIN = 14 * DAY_MIN
LEAST_SWITCHES = 12.0
LEAST_EXPLAINED = 0.12
"""A fan answers if the signal explains this share of what the slopes would otherwise leave unexplained."""
MOST_CHANGES_PER_H = 30.0

FIRST_LEAK_PER_H, LEAK_RATE, LEAK_QUANTILE = 0.5, 0.08, 0.6
DECAY_MIN = 30
"""The air changes without the fan are a quantile of the rates of decay over this long."""
TYPICAL_SHARE = 1 / 3
"""The share of the excess that a typical fan leaves. The band allows for one until it is known."""

# Entries of `effect`.
CHANGES_PER_H, DELAY, LEAK_PER_H, SWITCHES = range(4)
# Entries of `status`.
GAP_PPM, EXCESS_PPM = range(2)  # How far the shadow lies above the real CO₂, and the CO₂ above the floor.
SHADOW_RUNS = 2  # From 0 to 1, how far the shadow's fan shows at the sensor.
MINUTE = 3
STEP_AT, STEP_PPM, LAST_SLOPE = range(4, 7)  # Where the present step began, and the slope of the one before.
DECAY_AT, DECAY_PPM = range(7, 9)  # Where the present decay without the fan began.
# Rows of `signals`.
REAL, SHADOW = range(2)
# Rows of `fans`.
RUNS, IN_STEP, IN_STEP_BEFORE = range(3)


@dataclass
class LearnedFan:
    sums: Floats = field(default_factory=lambda: np.zeros((DELAYS, COLUMNS, COLUMNS)))
    """For each delay, the sums of products of the regression's columns."""
    effect: Floats = field(default_factory=lambda: np.array([np.nan, 0, FIRST_LEAK_PER_H, 0]))
    """The air changes that the fan adds, or NaN; the place of its delay; the air changes without it; and how
    often the signal has switched while that could show."""

    @property
    def changes_per_h(self) -> float | None:
        """It is 0 if nothing answers the signal, and None until that is known."""
        return None if math.isnan(self.effect[CHANGES_PER_H]) else float(self.effect[CHANGES_PER_H])

    def review(self) -> None:
        """Work out the fan's effect from the sums."""
        if self.effect[SWITCHES] < LEAST_SWITCHES:
            return
        weights, left = _fit(self.sums, slice(FAN_NOW, SLOPE))
        _, (left_without,) = _fit(self.sums[:1], slice(SLOPE_BEFORE, SLOPE))
        delay = left.argmin()
        answers = left[delay] < (1 - LEAST_EXPLAINED) * left_without
        changes_per_h = min(max(-60 * weights[delay, FAN_NOW], 0), MOST_CHANGES_PER_H) if answers else 0
        self.effect[[CHANGES_PER_H, DELAY]] = changes_per_h, delay


def _fit(products: Floats, inputs: slice) -> tuple[Floats, Floats]:
    """For each delay, the weights of these inputs, and the sum of squares that they leave."""
    target, gram = products[:, inputs, SLOPE], products[:, inputs, inputs]
    # The penalty grows with the sums, or rounding would lose it and could leave the matrix singular.
    gram = gram + (1e-6 + 1e-13 * gram) * np.eye(target.shape[1])
    weights = np.linalg.solve(gram, target[..., None])[..., 0].astype(np.float64)
    return weights, products[:, SLOPE, SLOPE] - (weights * target).sum(axis=1)


@dataclass
class Fan:
    learned: LearnedFan = field(default_factory=LearnedFan)
    status: Floats = field(
        default_factory=lambda: np.array([0, 0, 0, -np.inf, -np.inf, 0, np.nan, -np.inf, 0])
    )
    signals: Floats = field(default_factory=lambda: np.zeros((2, RING_MIN)))
    """Rings by minute of whether the REAL fan and the SHADOW's were told to run."""
    fans: Floats = field(default_factory=lambda: np.zeros((3, DELAYS)))
    """For each delay, how far the fan shows at the sensor: now, summed over this step, and in the last."""


@inlined
def follow_gap(fan: Fan, minute: int) -> float:
    """Go on to this minute. Returns how far the shadow lies above the real CO₂."""
    effect, status, signals, fans = fan.learned.effect, fan.status, fan.signals, fan.fans
    if minute != status[MINUTE] + 1:
        status[GAP_PPM], status[STEP_AT], status[DECAY_AT] = 0.0, -math.inf, -math.inf
    status[MINUTE] = minute
    for place in range(DELAYS):
        ordered = signals[REAL, (minute - DELAYS_MIN[place]) % RING_MIN]
        fans[RUNS, place] += (ordered - fans[RUNS, place]) / (SENSOR_LAG_MIN + 0.5)
        fans[IN_STEP, place] += fans[RUNS, place]
    delay = int(effect[DELAY])
    ordered = signals[SHADOW, (minute - DELAYS_MIN[delay]) % RING_MIN]
    status[SHADOW_RUNS] += (ordered - status[SHADOW_RUNS]) / (SENSOR_LAG_MIN + 0.5)

    by_fan, excess_ppm = effect[CHANGES_PER_H] / 60 if effect[CHANGES_PER_H] > 0 else 0.0, status[EXCESS_PPM]
    gap_ppm = status[GAP_PPM] * math.exp(-effect[LEAK_PER_H] / 60 - by_fan * status[SHADOW_RUNS])
    gap_ppm += by_fan * (fans[RUNS, delay] - status[SHADOW_RUNS]) * excess_ppm
    status[GAP_PPM] = max(gap_ppm, -excess_ppm)
    return float(status[GAP_PPM])


@inlined
def allow_for_fan(fan: Fan, now: Minute) -> None:
    """Turn an estimate of the shadow into one of the room."""
    effect, status, fans = fan.learned.effect, fan.status, fan.fans
    least_ppm = min(now["co2"], now["floor"])
    shift_ppm = max(-status[GAP_PPM], least_ppm - now["co2"])
    lowest_ppm = max(least_ppm - (now["high"] - now["co2"]) / 10, LEAST_PPM)
    now["low"] = max(now["low"] + shift_ppm, min(now["low"], lowest_ppm))
    now["co2"] += shift_ppm
    now["high"] += shift_ppm
    if math.isnan(effect[CHANGES_PER_H]):
        cleared_ppm = (now["co2"] - least_ppm) * (1 - TYPICAL_SHARE) * fans[RUNS, DELAYS - 1]
        now["low"] = min(now["low"], now["co2"] - cleared_ppm)


@inlined
def note_signals(fan: Fan, now: Minute, in_shadow: bool) -> None:
    """Take in a minute that has been decided, and whether the shadow's fan was told to run."""
    effect, status, signals, fans = fan.learned.effect, fan.status, fan.signals, fan.fans
    minute = now["minute"]
    signals[REAL, minute % RING_MIN], signals[SHADOW, minute % RING_MIN] = now["ventilate"], in_shadow
    status[EXCESS_PPM] = now["co2"] - now["floor"] if now["co2"] > now["floor"] else 0.0
    if now["basis"] != MEASURED or now["rescaled"]:
        status[STEP_AT] = status[DECAY_AT] = -math.inf
    elif now["ventilate"] or fans[RUNS, int(effect[DELAY])] > 0.02:
        status[DECAY_AT] = -math.inf
    if now["reading"] > 0 and minute - status[STEP_AT] >= STEP_MIN:
        _learn_step(fan, now)
    if now["reading"] > 0 and minute - status[DECAY_AT] >= DECAY_MIN:
        _learn_leak(effect, status, now)


@inlined
def _learn_step(fan: Fan, now: Minute) -> None:
    """Add the slope since the last step to each delay's regression."""
    sums, effect, status, fans = fan.learned.sums, fan.learned.effect, fan.status, fan.fans
    step_min, mean_ppm = now["minute"] - status[STEP_AT], (now["reading"] + status[STEP_PPM]) / 2
    excess_ppm = mean_ppm - now["floor"]
    slope = (now["reading"] - status[STEP_PPM]) / step_min if step_min <= LONGEST_STEP_MIN else math.nan
    is_usable = excess_ppm >= LEAST_EXCESS_PPM and not math.isnan(slope + status[LAST_SLOPE])
    kept = 0.5 ** (step_min / HALF_LIFE_MIN)
    for place in range(DELAYS):
        removed = fans[IN_STEP, place] / step_min * excess_ppm
        if is_usable:
            before = fans[IN_STEP_BEFORE, place]
            row = (removed, before, status[LAST_SLOPE], excess_ppm, 1.0, slope)
            for i in range(COLUMNS):
                for j in range(COLUMNS):
                    sums[place, i, j] = kept * sums[place, i, j] + row[i] * row[j]
            if place == 0:
                effect[SWITCHES] += min(abs(removed - before) / excess_ppm, 1.0)
        fans[IN_STEP, place], fans[IN_STEP_BEFORE, place] = 0.0, removed
    status[STEP_AT], status[STEP_PPM], status[LAST_SLOPE] = now["minute"], now["reading"], slope


@inlined
def _learn_leak(effect: Floats, status: Floats, now: Minute) -> None:
    """Move the air changes without the fan a little toward the decay that has just been seen."""
    lasted_min, excess_ppm = now["minute"] - status[DECAY_AT], now["reading"] - now["floor"]
    if lasted_min <= 2 * DECAY_MIN and status[DECAY_PPM] > max(excess_ppm, 1.5 * LEAST_EXCESS_PPM):
        faster = excess_ppm < status[DECAY_PPM] * math.exp(-effect[LEAK_PER_H] * lasted_min / 60)
        effect[LEAK_PER_H] *= 1 + LEAK_RATE * (faster - (1 - LEAK_QUANTILE))
    status[DECAY_AT], status[DECAY_PPM] = now["minute"], excess_ppm
