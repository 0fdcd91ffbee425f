"""In simulated rooms, a fan on `ventilate` against a plain threshold and a proportional controller.

python -m benchmarks.closed_loop [PLOT]      also draws the sweep, as in docs/closed-loop.png

Each plain controller is swept over its level and over its hysteresis or band, and is given the best
of those at each amount of air.
"""

import sys

import numpy as np

from benchmarks.rows import row
from corrfl_stream.air import Controller
from corrfl_stream.air.choices import Policy
from corrfl_stream.compiled import use_compiler
from corrfl_stream.offline.plot import COLOURS, GREY, WIDE_IN, panel
from testbed.closed_loop import OnThreshold, OnWarning, Proportional, close_loop

WEEKS, THRESHOLD_PPM = 8, 1000
SEEDS = range(10, 16)
RISKS = (0.03, 0.05, 0.1, 0.2, 0.3, 0.45, 0.6)
LEVELS_PPM = range(600, 1101, 50)
HYSTERESES_PPM = (25, 50, 100, 200)
BANDS_PPM = (50, 100, 200, 300, 400)


def controllers():
    return [
        *(OnWarning(Controller("room", threshold=THRESHOLD_PPM, ventilate_risk=risk)) for risk in RISKS),
        *(OnThreshold(level, gap) for gap in HYSTERESES_PPM for level in LEVELS_PPM),
        *(Proportional(level, band) for band in BANDS_PPM for level in LEVELS_PPM),
    ]


def sweep():
    """(3, weeks, controllers): minutes over, air and starts, as means over the rooms."""
    runs = [close_loop(controllers(), WEEKS, THRESHOLD_PPM, seed) for seed in SEEDS]
    return np.mean([(run.over_min, run.air_m3, run.starts) for run in runs], axis=0)


def by_kind(weeks):
    """A week's means: (3, risks) of ours, and (3, second settings, levels) of each plain kind."""
    ours, plain = np.split(weeks.mean(axis=1), [len(RISKS)], axis=1)
    return ours, *np.split(plain.reshape(3, -1, len(LEVELS_PPM)), [len(HYSTERESES_PPM)], axis=1)


def least_over_min(kind, air_m3):
    """The fewest minutes over the threshold that this kind reaches with that much air."""
    curves = zip(kind[1, :, ::-1], kind[0, :, ::-1], strict=True)
    return np.min([np.interp(air_m3, air, over_min, left=np.inf) for air, over_min in curves], axis=0)


def rows_of(weeks):
    rows, (ours, threshold, proportional) = [], by_kind(weeks)
    for risk, (over_min, air_m3, starts) in zip(RISKS, ours.T, strict=True):
        measured = f"simulated, risk {risk} ({air_m3:,.0f} m³ and {starts:.0f} starts a week): over 1,000 ppm"
        plain_min, is_default = float(least_over_min(threshold, air_m3)), risk == Policy.ventilate_risk
        reach = ("half", over_min <= plain_min / 2) if is_default else ()
        rows.append(row(measured, over_min, "min a week", "threshold, same air", plain_min, *reach))
        plain_min = float(least_over_min(proportional, air_m3))
        rows.append(row(measured, over_min, "min a week", "proportional, same air", plain_min))
    for first in range(0, WEEKS, 2):
        ours, threshold, _ = by_kind(weeks[:, first : first + 2])
        over_min, air_m3, _ = ours[:, RISKS.index(Policy.ventilate_risk)]
        measured = f"simulated, weeks {first + 1} and {first + 2}: over 1,000 ppm"
        plain_min = float(least_over_min(threshold, air_m3))
        rows.append(row(measured, over_min, "min a week", "threshold, same air", plain_min))
    return rows


def draw(weeks, path):
    (over_min, air_m3, _), threshold, proportional = by_kind(weeks)
    axes = panel(
        "Simulated meeting rooms, with a fan that lags by ten minutes",
        height_in=4,
        xlabel="air moved by the fan, m³ a week",
        ylabel="minutes a week at or over 1,000 ppm",
    )
    span_m3 = np.linspace(0.9 * air_m3.min(), 1.02 * air_m3.max(), 200)
    axes.plot(
        span_m3, least_over_min(threshold, span_m3), color=GREY, label="plain threshold with hysteresis"
    )
    axes.plot(span_m3, least_over_min(proportional, span_m3), color=COLOURS[2], label="proportional")
    axes.plot(air_m3, over_min, "o-", color=COLOURS[0], label="ventilate, at each --ventilate-risk")
    for risk, *point in zip(RISKS, air_m3, over_min, strict=True):
        axes.annotate(risk, point, (-5, -11), textcoords="offset points", ha="right", color=COLOURS[0])
    axes.legend(frameon=False)
    axes.figure.set_figwidth(WIDE_IN)
    axes.figure.savefig(path, dpi=110, metadata={"Software": None})


def measure():
    return rows_of(sweep())


if __name__ == "__main__":
    use_compiler()
    swept = sweep()
    for result in rows_of(swept):
        print("{measure}: {value:.1f}; {baseline}: {baseline_value:.1f}".format(**result))
    if sys.argv[1:]:
        draw(swept, sys.argv[1])
