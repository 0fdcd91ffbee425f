"""Two ridge regressions from the cues and the time of day to CO₂.

LINEAR fits CO₂ itself, and so the peaks too. ROOT fits the square root of its rise above the floor, and so
stays near the median.

A room's air remembers the people who were in it, so a cue goes in as *traces*: its exponential moving
averages with four half-lives. The inputs are a constant; for each cue, whether it is there, and its traces;
and a linear spline of the time of day, with a *knot* every two hours of a weekday and of a weekend day.

Only `sums` are kept: for each regression, the lower triangle of the sums of products of the inputs and the
target. Any subset of the cues can be solved for afterwards, so a missing sensor needs no model of its own.
`ranges` has the LOWEST and the HIGHEST value of each input.
"""

import math
from functools import cache

import numpy as np

from corrfl_schemas.sensing import DAY_MIN
from corrfl_stream.air.minute import CUE_COUNT
from corrfl_stream.arrays import Floats, Ints
from corrfl_stream.compiled import compiled
from corrfl_stream.local_week import WEEKEND_MIN

HALF_LIVES_MIN = np.array([5.0, 20.0, 60.0, 180.0])
_KEPT = 0.5 ** (1 / HALF_LIVES_MIN)
TRACES = len(HALF_LIVES_MIN)
KNOTS = 12
FIRST_KNOT = 1 + CUE_COUNT * (1 + TRACES)
INPUTS = FIRST_KNOT + 2 * KNOTS
COLUMNS = INPUTS + 1
"""The inputs, then the target."""
SUMS = COLUMNS * (COLUMNS + 1) // 2

LINEAR, ROOT, MEAN, LEAST, MOST = range(MODEL_ROWS := 5)
"""The rows of a model: two of weights, each input's mean, and the range that an input is clipped to."""
LOWEST, HIGHEST = range(2)
AVERAGE, WEIGHT = range(2)
"""The rows of a cue's traces. Counting the weight so far lets an average start without a ramp."""

WILD_PPM = np.array([200.0, 30.0])
"""For LINEAR and ROOT, a sample that is missed by more than this counts for less, so odd days bend little."""
CUE_PENALTY, KNOT_PENALTY = 0.01, 0.0005
FIRST_PENALTY_MIN = 20
"""The cues' penalty is this many minutes' worth greater, which tames a fit to the first hours."""
NOTABLE_CHANGE = np.array([0.2, 1, 3, 0.5, 1, 1, 5, 5])
"""For each of CUES, in its own units, a change that is more than an empty room shows."""


def triangle_places(columns: int) -> Ints:
    """For each entry of a symmetric matrix, its place in the lower triangle when that is laid out by rows."""
    rows, others = np.indices((columns, columns))
    row, column = np.maximum(rows, others), np.minimum(rows, others)
    places: Ints = row * (row + 1) // 2 + column
    return places


_PLACES, _IDENTITY = triangle_places(COLUMNS), np.eye(COLUMNS)


@compiled
def importance(rise_ppm: float) -> float:
    """Most minutes are an empty room's, and ventilation is decided in the others. Those count for more."""
    return 1 + min(max(rise_ppm, 0), 300) / 60


@compiled
def presence_column(cue: int) -> int:
    """The input that says whether the cue is there. Its traces follow it."""
    return 1 + cue * (1 + TRACES)


@compiled
def follow(traces: Floats, cue: int, value: float, elapsed_min: float) -> None:
    """Take a cue's value into `traces`, which is (cues, AVERAGE and WEIGHT, TRACES)."""
    for k in range(TRACES):
        kept = _KEPT[k] if elapsed_min == 1 else _KEPT[k] ** elapsed_min
        weight = traces[cue, WEIGHT, k] * kept + 1
        traces[cue, AVERAGE, k] += (value - traces[cue, AVERAGE, k]) / weight
        traces[cue, WEIGHT, k] = weight


@compiled
def write_inputs(traces: Floats, cues: int, week_min: int, inputs: Floats) -> None:
    """Fill `inputs` for this minute of the week. `cues` has a bit for each cue that is there."""
    for i in range(len(inputs)):
        inputs[i] = 0
    inputs[0] = 1
    for cue in range(CUE_COUNT):
        if cues >> cue & 1:
            column = presence_column(cue)
            inputs[column] = 1
            for k in range(TRACES):
                inputs[column + 1 + k] = traces[cue, AVERAGE, k]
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
    """Add a sample that the drills' model missed by `miss_ppm`."""
    rise_ppm = max(ppm - floor_ppm, 0)
    _add(sums[LINEAR], inputs, ppm, weight_min * importance(rise_ppm) / max(1, miss_ppm / WILD_PPM[LINEAR]))
    _add(sums[ROOT], inputs, math.sqrt(rise_ppm), weight_min / max(1, miss_ppm / WILD_PPM[ROOT]))
    for i in range(INPUTS):
        ranges[LOWEST, i] = min(ranges[LOWEST, i], inputs[i])
        ranges[HIGHEST, i] = max(ranges[HIGHEST, i], inputs[i])


@compiled
def _add(sums: Floats, inputs: Floats, target: float, weight: float) -> None:
    for i in range(INPUTS):
        if inputs[i] != 0:
            weighted, row = weight * inputs[i], sums[i * (i + 1) // 2 :]
            for j in range(i + 1):
                row[j] += weighted * inputs[j]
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
        if inputs[i]:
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
            if inputs[i] > ranges[HIGHEST, i]:
                span = inputs[i] - ranges[LOWEST, i] + NOTABLE_CHANGE[cue]
                share = max(share, (inputs[i] - ranges[HIGHEST, i]) / span)
    return share


def known_cues(sums: Floats) -> int:
    """A bit for each cue that has been seen beside the CO₂, and has not faded from the sums since."""
    seen = sums[LINEAR].take(_MINUTES_PRESENT).tolist()
    return sum(1 << cue for cue, minutes in enumerate(seen) if minutes >= 1)


_MINUTES_PRESENT = _PLACES[0, [presence_column(cue) for cue in range(CUE_COUNT)]]


def without_times(sums: Floats) -> Floats:
    """The sums as if the time of day had never been an input."""
    kept = sums.copy()
    kept[:, _PLACES[FIRST_KNOT:INPUTS]] = 0
    return kept


@cache
def _columns(cues: int) -> tuple[Ints, Ints, Ints]:
    """The columns of these cues' traces, the presence column of each, and all the columns of their model."""
    present = np.array([presence_column(cue) for cue in range(CUE_COUNT) if cues >> cue & 1], np.int64)
    traces = (present[:, None] + 1 + np.arange(TRACES)).ravel()
    return traces, present.repeat(TRACES), np.array([*traces, 0, *range(FIRST_KNOT, INPUTS)])


def fit(sums: Floats, ranges: Floats, cues: int) -> tuple[Floats, float]:
    """The model for these known cues, and the variance that its LINEAR weights leave unexplained."""
    model = np.zeros((MODEL_ROWS, INPUTS))
    if not sums[LINEAR, 0]:
        return model, 0.0
    traces, owners, columns = _columns(cues)
    count, diagonal = len(traces), np.arange(len(columns))
    products = (sums / sums[:, :1]).take(_PLACES, axis=1)
    model[MEAN, traces] = means = products[ROOT, 0, traces] / products[ROOT, 0, owners]

    # A trace is centred where its cue was there, and is zero where it was not. So gaps teach nothing.
    centring = _IDENTITY[np.append(columns, INPUTS)]
    centring[diagonal[:count], owners] = -means
    centred = centring @ products @ centring.T
    gram, target = centred[:, :-1, :-1], centred[:, :-1, -1]
    variances = gram.diagonal(axis1=1, axis2=2)[:, :count] - gram[:, count, :count] ** 2
    penalties = np.full(target.shape, KNOT_PENALTY)
    penalties[:, :count] = (CUE_PENALTY + FIRST_PENALTY_MIN / sums[ROOT, 0]) * variances + 1e-6
    penalties[:, count] = 0
    model[: ROOT + 1, columns] = weights = solve(gram, penalties, target, count)
    reach = ranges[HIGHEST] - ranges[LOWEST]
    model[LEAST], model[MOST] = ranges[LOWEST] - reach, ranges[HIGHEST] + reach
    return model, float(centred[LINEAR, -1, -1] - explained(gram, target, weights)[LINEAR])


def solve(gram: Floats, penalties: Floats, target: Floats, traces: int) -> Floats:
    """Solve a stack of ridge regressions, whose first `traces` weights may not be negative.

    People only ever add CO₂, so a trace whose weight would be negative is left out.
    """
    identity, weights = np.eye(target.shape[1]), np.empty(target.shape)
    gram, target, unsolved = gram + penalties[:, None] * identity, target.copy(), np.arange(len(target))
    scales = np.sqrt(gram.diagonal(axis1=1, axis2=2)[:, :traces])
    while len(unsolved):
        weights[unsolved] = np.linalg.solve(gram[unsolved], target[unsolved, :, None])[..., 0]
        scaled = weights[:, :traces] * scales
        # Only the worst go at once: without them, a neighbour's weight often turns positive.
        dropped = (scaled < 0) & (scaled <= scaled.min(axis=1, keepdims=True, initial=0) / 2)
        (fits, columns), (unsolved,) = dropped.nonzero(), dropped.any(axis=1).nonzero()
        gram[fits, columns] = gram[fits, :, columns] = identity[columns]
        target[fits, columns] = 0
    return weights


def explained(gram: Floats, target: Floats, weights: Floats) -> Floats:
    """For a stack of regressions, by how much the weights reduce the mean square of the target."""
    reduction: Floats = (weights * (2 * target - (gram @ weights[..., None])[..., 0])).sum(axis=1)
    return reduction
