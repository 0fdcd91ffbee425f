"""The chart of a room's last 30 days, which only a site keeps."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corrfl_schemas.outlook import BASES
from corrfl_stream.reporting.current import Current
from corrfl_stream.reporting.trails import MOST_POINTS
from corrfl_stream.services.monitor.page.plot import Line, Plot, runs
from corrfl_stream.services.monitor.page.words import local

_STEPS_MIN = (5, 15, 30, 60, 120)
MOST_STEPS = 400


class Month(NamedTuple):
    plot: Plot
    step_min: int
    span_min: int
    over_min: int
    """Measured at or over the threshold of the time."""
    ventilated_min: int
    estimated_min: int
    missing_min: int
    """Without an outlook, or with one that knew nothing."""


def month(now: Current, rows: NDArray[np.void]) -> Month | None:
    """`rows` are of `HISTORY_ROW`, in order. None while the page's other chart shows them all."""
    known = rows[rows["basis"] != BASES.index("none")]
    if not len(known) or (span_min := now.minute - int(known["minute"][0])) <= MOST_POINTS:
        return None
    step_min = next((step for step in _STEPS_MIN if span_min / step <= MOST_STEPS), _STEPS_MIN[-1])
    is_measured = known["basis"] == BASES.index("measured")
    measured, estimated = known[is_measured], known[~is_measured]

    def stepped(some: NDArray[np.void], reduce: np.ufunc) -> list[list[tuple[int, float]]]:
        steps, firsts, counts = np.unique(some["minute"] // step_min, return_index=True, return_counts=True)
        ppm = reduce.reduceat(some["co2"].astype(float), firsts) / (counts if reduce is np.add else 1)
        points = zip((steps * step_min + step_min // 2).tolist(), ppm.tolist(), strict=True)
        return [list(run) for run in runs(list(points), step_min)]

    lines = [
        Line("CO₂, mean", "measured", stepped(measured, np.add)),
        Line("Estimate, mean", "estimate", stepped(estimated, np.add)),
    ]
    bands = [
        [(minute, low, high) for (minute, low), (_, high) in zip(lows, highs, strict=True)]
        for lows, highs in zip(stepped(measured, np.minimum), stepped(measured, np.maximum), strict=True)
    ]
    start, end, threshold = now.minute - span_min, now.minute + step_min // 2, int(rows["threshold"][-1])
    return Month(
        Plot(start, end, lines, partial(local, now.room), bands, "Lowest to highest reading", threshold),
        step_min,
        span_min,
        over_min=int((measured["co2"] >= measured["threshold"]).sum()),
        ventilated_min=int(rows["ventilate"].sum()),
        estimated_min=len(estimated),
        missing_min=max(0, int(known["minute"][-1] - known["minute"][0]) + 1 - len(known)),
    )
