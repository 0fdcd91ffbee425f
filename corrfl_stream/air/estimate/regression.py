"""Two ridge regressions from the cues and the time of day to CO₂.

LINEAR fits CO₂ itself, and minds the peaks. ROOT fits the square root of its rise above the floor, and so
stays near the median.

Only running sums of products are kept. Any subset of the cues can be solved for afterwards, so a missing
sensor needs no model of its own, and rooms' sums or weights can be added.

The inputs are a constant; for each cue, whether it is there, and its leaky integrals, since a room's air
integrates its sources; and a knot every two hours of a weekday and of a weekend day.
"""

import math

import numpy as np

from corrfl_stream.air.estimate.cues import CUES
from corrfl_stream.arrays import Floats
from corrfl_stream.compiled import compiled
from corrfl_stream.local_week import DAY_MIN, WEEKEND_MIN

HALF_LIVES_MIN = np.array([5.0, 20.0, 60.0, 180.0])
_KEPT = 0.5 ** (1 / HALF_LIVES_MIN)
TRACES = len(HALF_LIVES_MIN)
KNOTS = 12
CUE_COUNT = len(CUES)
FIRST_KNOT = 1 + CUE_COUNT * (1 + TRACES)
INPUTS = FIRST_KNOT + 2 * KNOTS
COLUMNS = INPUTS + 1
"""The inputs, then the target."""
SUMS = COLUMNS * (COLUMNS + 1) // 2
_LOWER = np.tril_indices(COLUMNS)

# Rows of a fitted model. The first two are also those of the sums.
LINEAR, ROOT, MEAN, LEAST, MOST = range(5)

WILD_PPM = np.array([200.0, 30.0])
"""By row, a sample that is missed by more than this counts for less, so that one odd day bends little."""
CUE_PENALTY, KNOT_PENALTY = 0.01, 0.0005
FIRST_PENALTY_MIN = 20
"""The cues' penalty is this many minutes' worth greater, which tames a fit to the first hours."""
_TELLING = {
    "motion": 0.2,
    "people": 1,
    "light": 3,
    "sound": 0.5,
    "temperature": 1,
    "vapour": 1,
    "voc": 5,
    "eco2": 5,
}
TELLING = np.array([_TELLING[cue] for cue in CUES])
"""In the units that each cue goes in with, a change that is more than an empty room's."""


@compiled
def importance(rise_ppm: float) -> float:
    """Most minutes are an empty room's, and ventilation is decided in the others. Those count for more."""
    return 1 + min(max(rise_ppm, 0), 300) / 60


@compiled
def presence_column(cue: int) -> int:
    """Its integrals follow it."""
    return 1 + cue * (1 + TRACES)


@compiled
def integrate(traces: Floats, cue: int, value: float, elapsed_min: float) -> None:
    """`traces` is (CUES, 2, TRACES): each integral and its weight, which lets it start without a ramp."""
    for k in range(TRACES):
        kept = _KEPT[k] if elapsed_min == 1 else _KEPT[k] ** elapsed_min
        weight = traces[cue, 1, k] * kept + 1
        traces[cue, 0, k] += (value - traces[cue, 0, k]) / weight
        traces[cue, 1, k] = weight


@compiled
def write_inputs(traces: Floats, cues: int, week_min: int, inputs: Floats) -> None:
    """`cues` has a bit for each cue that is there."""
    inputs[:] = 0
    inputs[0] = 1
    for cue in range(CUE_COUNT):
        if cues >> cue & 1:
            column = presence_column(cue)
            inputs[column] = 1
            for k in range(TRACES):
                inputs[column + 1 + k] = traces[cue, 0, k]
    knot, past_min = divmod(week_min % DAY_MIN, DAY_MIN // KNOTS)
    first = FIRST_KNOT + KNOTS * (week_min >= WEEKEND_MIN)
    inputs[first + (knot + 1) % KNOTS] = past_min * KNOTS / DAY_MIN
    inputs[first + knot] = 1 - past_min * KNOTS / DAY_MIN


@compiled
def learn(
    sums: Floats,
    ranges: Floats,
    inputs: Floats,
    ppm: float,
    floor_ppm: float,
    weight_min: float,
    miss_ppm: float,
) -> None:
    """`sums` is (2, SUMS), the lower triangles of the products, and `ranges` the inputs' least and most."""
    rise_ppm = max(ppm - floor_ppm, 0)
    _add(sums[LINEAR], inputs, ppm, weight_min * importance(rise_ppm) / max(1, miss_ppm / WILD_PPM[LINEAR]))
    _add(sums[ROOT], inputs, math.sqrt(rise_ppm), weight_min / max(1, miss_ppm / WILD_PPM[ROOT]))
    for i in range(INPUTS):
        ranges[0, i], ranges[1, i] = min(ranges[0, i], inputs[i]), max(ranges[1, i], inputs[i])


@compiled
def _add(sums: Floats, inputs: Floats, target: float, weight: float) -> None:
    for i in range(INPUTS):
        if inputs[i] != 0:
            weighted, first = weight * inputs[i], i * (i + 1) // 2
            for j in range(i + 1):
                sums[first + j] += weighted * inputs[j]
            sums[SUMS - COLUMNS + i] += weighted * target
    sums[SUMS - 1] += weight * target**2


@compiled
def predict(model: Floats, inputs: Floats, floor_ppm: float) -> tuple[float, float, float]:
    """CO₂ by each target, and how much of the first is due to cues above their mean, in ppm.

    A cue that the model has and the inputs lack counts as its mean.
    """
    linear, root, lift = model[LINEAR, 0], model[ROOT, 0], 0.0
    for cue in range(CUE_COUNT):
        first = presence_column(cue)
        for i in range(first + 1, first + 1 + TRACES if inputs[first] else 0):
            excess = min(max(inputs[i], model[LEAST, i]), model[MOST, i]) - model[MEAN, i]
            lift += model[LINEAR, i] * excess
            root += model[ROOT, i] * excess
    for i in range(FIRST_KNOT, INPUTS):
        linear += model[LINEAR, i] * inputs[i]
        root += model[ROOT, i] * inputs[i]
    return max(linear + lift, floor_ppm), floor_ppm + max(root, 0) ** 2, lift


@compiled
def unfamiliar_share(ranges: Floats, inputs: Floats, cues: int) -> float:
    """From 0 to 1, how much of a cue lies above all that was ever learned from: the most among `cues`."""
    share = 0.0
    for cue in range(CUE_COUNT):
        first = presence_column(cue) + 1
        for i in range(first, first + TRACES if cues >> cue & 1 else 0):
            if inputs[i] > ranges[1, i]:
                share = max(share, (inputs[i] - ranges[1, i]) / (inputs[i] - ranges[0, i] + TELLING[cue]))
    return share


def known_cues(sums: Floats) -> int:
    """A bit for each cue that has been seen beside the CO₂, and has not faded from the sums since."""
    columns = map(presence_column, range(CUE_COUNT))
    return sum(1 << cue for cue, i in enumerate(columns) if sums[LINEAR, i * (i + 1) // 2] >= 1)


def without_times(sums: Floats) -> Floats:
    """As if the time of day had never been an input."""
    timed = [(index >= FIRST_KNOT) & (index < INPUTS) for index in _LOWER]
    return np.where(timed[0] | timed[1], 0, sums)


def fit(sums: Floats, ranges: Floats, cues: int) -> tuple[Floats, float]:
    """The model (5, INPUTS) for these cues, and the variance that its LINEAR weights leave unexplained."""
    model, unexplained = np.zeros((5, INPUTS)), 0.0
    if not sums[LINEAR, 0]:
        return model, unexplained
    cues &= known_cues(sums)
    present = np.array([presence_column(cue) for cue in range(CUE_COUNT) if cues >> cue & 1], np.int64)
    traces, owners = (present[:, None] + 1 + np.arange(TRACES)).ravel(), present.repeat(TRACES)
    columns, count = [*traces, 0, *range(FIRST_KNOT, INPUTS)], len(traces)
    products = np.zeros((2, COLUMNS, COLUMNS))
    products[:, *_LOWER] = products[:, *_LOWER[::-1]] = sums / sums[:, :1]
    model[MEAN, traces] = products[ROOT, 0, traces] / products[ROOT, 0, owners]

    # Less its mean where it was there, and zero where it was not, a cue's gaps teach nothing.
    centring = np.eye(COLUMNS)[[*columns, INPUTS]]
    centring[np.arange(count), owners] = -model[MEAN, traces]
    for row in (ROOT, LINEAR):
        centred = centring @ products[row] @ centring.T
        gram, target = centred[:-1, :-1], centred[:-1, -1]
        variances = gram.diagonal()[:count] - gram[count, :count] ** 2
        penalties = (CUE_PENALTY + FIRST_PENALTY_MIN / sums[ROOT, 0]) * variances + 1e-6
        penalised = gram + np.diag([*penalties, 0, *[KNOT_PENALTY] * (2 * KNOTS)])
        model[row, columns] = weights = solve(penalised, target, count)
        unexplained = float(centred[-1, -1] - weights @ (2 * target - gram @ weights))
    reach = ranges[1] - ranges[0]
    model[LEAST], model[MOST] = ranges[0] - reach, ranges[1] + reach
    return model, unexplained


def solve(gram: Floats, target: Floats, traces: int) -> Floats:
    """People only ever add CO₂, so a trace whose weight would be negative is left out."""
    kept = np.arange(len(target))
    while True:
        solved = np.linalg.solve(gram[kept[:, None], kept], target[kept])
        scaled = (solved * np.sqrt(gram.diagonal()[kept]))[kept < traces]
        if not (scaled < 0).any():
            weights = np.zeros(len(target))
            weights[kept] = solved
            return weights
        # Only the worst go at once: without them, a neighbour's weight often turns positive.
        kept = np.delete(kept, np.flatnonzero(scaled <= scaled.min() / 2))
