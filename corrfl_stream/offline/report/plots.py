"""The figures of `backtest --report`."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from corrfl_stream.offline.page import COLOURS, GREY, panels
from corrfl_stream.offline.report.study import MARGIN_PPM, Study

BLUE, RED, GREEN, _, ORANGE = COLOURS[:5]
INK = "#1f2933"
SHOWN_MIN = 180
MOST_POINTS = 4000


def accuracy(study: Study, horizon_min: int) -> Figure:
    drawing, (days, hours) = panels(columns=2)
    errors = study.errors
    daily = errors.groupby(errors.index // 1440).mean()
    daily = daily.reindex(range(daily.index[0], daily.index[-1] + 1))
    for name, colour in (("last_value", GREY), ("forecast", BLUE)):
        days.plot(_times(daily.index * 1440), daily[name], ".-", color=colour, label=name)
    days.set(title="Average error, day by day", ylabel="ppm", ylim=(0, None))

    # By the hours' medians, or it would be a spike from someone breathing on the sensor.
    hourly = study.minutes["last_value"].groupby(study.minutes.index // 60).median()
    rises = (hourly.rename(lambda hour: hour - 2) - hourly).reindex(hourly.index).fillna(0)
    first = int(rises.index[int(rises.argmax())]) * 60
    shown = study.minutes.reindex(range(first, first + SHOWN_MIN))
    about = _times(shown.index + horizon_min)
    hours.plot(about, shown["truth"], ".", color=INK, markersize=3, label="measured", zorder=3)
    hours.plot(about, shown["last_value"], color=GREY, label="last_value")
    hours.plot(about, shown["forecast"], color=BLUE, label="forecast")
    hours.set(title="The steepest three hours", ylabel="CO₂, ppm")
    for panel in (days, hours):
        _date_axis(panel)
        panel.legend(frameon=False)
    return drawing


def outages(study: Study) -> Figure:
    drawing, (room, nodes) = panels(columns=2)
    costs = pd.DataFrame(study.costs).T
    of_room = {"room_forecast": ("all groups up", GREEN), "room_without": ("this group down", BLUE)}
    _bars(room, costs, of_room | {"room_last_value": ("last_value", GREY)})
    of_nodes = {"connected": ("still learning", GREEN), "published": ("rebuilt", BLUE)}
    _bars(nodes, costs, of_nodes | {"frozen": ("frozen", ORANGE), "last_value": ("last_value", GREY)})
    room.set_title("The room forecast")
    nodes.set_title("The cut-off group's own nodes")
    return drawing


def crossings(study: Study, threshold_ppm: float) -> Figure:
    drawing, (history, leads) = panels(columns=2, width_ratios=(3, 2))
    labels, warnings = study.room.labels, study.warnings["forecast"]
    stride_min = max(labels.interval_min, (study.room.end - study.room.start) // MOST_POINTS)
    peaks = pd.Series(labels.values[:, 0]).groupby(labels.minutes // stride_min).max()
    peaks = peaks.reindex(range(peaks.index[0], peaks.index[-1] + 1))
    history.plot(_times(peaks.index * stride_min), peaks, color=GREY, linewidth=0.6)
    history.axhline(threshold_ppm, color=INK, linewidth=0.8, linestyle=":")
    for name, minutes, marker, colour in (
        ("warned", warnings.crossings[warnings.lead_min > 0], "o", BLUE),
        ("missed", warnings.crossings[warnings.lead_min == 0], "X", RED),
        ("false alarm", warnings.false_alarms, "^", ORANGE),
    ):
        history.plot(_times(minutes), np.full(len(minutes), threshold_ppm), marker, color=colour, label=name)
    history.set(title="The forecast's warnings", ylabel="CO₂, ppm")
    _date_axis(history)
    _legend_above(history, 3)

    at_least = np.arange(1, max(w.lead_min.max(initial=4) for w in study.warnings.values()) + 2)
    for name, label, colour in (
        ("last_value", "last_value", GREY),
        ("lower", f"{MARGIN_PPM} ppm lower", ORANGE),
        ("forecast", "forecast", BLUE),
    ):
        counts = (study.warnings[name].lead_min >= at_least[:, None]).sum(axis=1)
        leads.step(at_least, counts, where="mid", color=colour, label=label)
    leads.set(
        title=f"Crossings warned of, out of {len(warnings.crossings)}", xlabel="minutes ahead, at least"
    )
    leads.set_ylim(top=max(1, len(warnings.crossings)))
    for axis in (leads.xaxis, leads.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True))
    _legend_above(leads, 3)
    return drawing


def _bars(panel: Axes, costs: pd.DataFrame, series: dict[str, tuple[str, str]]) -> None:
    width, places = 0.85 / len(series), np.arange(len(costs))
    for at, (column, (label, colour)) in enumerate(series.items()):
        offset = (at - (len(series) - 1) / 2) * width
        bars = panel.bar(places + offset, costs[column], width, color=colour, label=label)
        if len(costs) <= 3:
            panel.bar_label(bars, fmt="%.1f", fontsize=8)
    panel.set_xticks(places, list(costs.index))
    panel.set_ylabel("average error, ppm")
    panel.grid(axis="x", visible=False)
    _legend_above(panel, len(series))


def _legend_above(panel: Axes, columns: int) -> None:
    low, high = panel.get_ylim()
    panel.set_ylim(low, high + 0.2 * (high - low))
    panel.legend(
        frameon=False, ncols=columns, loc="upper center", fontsize=9, columnspacing=1, handlelength=1
    )


def _times(minutes: Any) -> Any:
    return np.asarray(minutes, np.int64).astype("datetime64[m]")


def _date_axis(panel: Axes) -> None:
    locator = AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
    panel.xaxis.set_major_locator(locator)
    panel.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
