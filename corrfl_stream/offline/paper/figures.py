"""The report's figures. A line or bar is the mean of the seeds; a band or whisker their range."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from corrfl_stream.offline.page import COLOURS, GREY, panels, plain
from corrfl_stream.offline.paper.experiment import PARTS
from corrfl_stream.offline.paper.results import Results

MODELS = {"benchmark": COLOURS[0], "corrfl": COLOURS[1], "connected": COLOURS[2], "last_value": GREY}
OTHER_COLOURS = (*COLOURS[3:], *COLOURS[:3])
MAE = "MAE, ppm"


def _line(panel: Axes, table: pd.DataFrame, x: str, y: str, label: str, colour: str) -> None:
    spread = table.groupby(x)[y].agg(["mean", "min", "max"])
    marker, style = "o" if len(spread) <= 16 else "", "--" if label == "last_value" else "-"
    panel.plot(spread["mean"], label=label, color=colour, marker=marker, markersize=3.5, linestyle=style)
    panel.fill_between(spread.index, spread["min"], spread["max"], color=colour, alpha=0.15, linewidth=0)
    panel.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))


def _bars(panel: Axes, clusters: Mapping[str, pd.DataFrame], colours: Mapping[str, str]) -> None:
    """A cluster for each table, and in it a bar for each of its columns that has a colour."""
    width = 0.8 / len(colours)
    for place, (name, colour) in enumerate(colours.items()):
        mean, low, high = np.transpose([t[name].agg(["mean", "min", "max"]) for t in clusters.values()])
        at = np.arange(len(clusters)) + (place - (len(colours) - 1) / 2) * width
        whiskers = np.abs([mean - low, high - mean])
        bars = panel.bar(
            at, mean, width, yerr=whiskers, color=colour, label=name, error_kw={"linewidth": 0.8}
        )
        panel.bar_label(
            bars, [f"{value:,.{1 if value < 100 else 0}f}" for value in mean], fontsize=7.5, padding=1
        )
    panel.set_xticks(range(len(clusters)), list(clusters))
    panel.grid(False, axis="x")
    panel.margins(y=0.1)
    _in_ppm(panel, pd.concat(clusters.values())[list(colours)])


def _finish(drawing: Figure, axes: Sequence[Axes]) -> Figure:
    """One legend for all the panels."""
    entries = {
        label: handle for a in axes for handle, label in zip(*a.get_legend_handles_labels(), strict=True)
    }
    drawing.legend(
        entries.values(), entries, loc="outside upper center", ncols=min(len(entries), 7), frameon=False
    )
    return drawing


def _in_ppm(panel: Axes, maes: pd.DataFrame) -> None:
    """From zero, or logarithmic if a model has blown up so far that it would flatten the others."""
    values = maes.to_numpy(float)
    if np.nanmax(values) > 10 * np.nanmedian(values):
        panel.set(yscale="log", ylabel=f"{MAE} (log scale)")
        panel.yaxis.set_minor_formatter("")
    else:
        panel.set(ylim=(0, 1.1 * np.nanmax(values) or 1), ylabel=MAE)
    panel.yaxis.set_major_formatter("{x:,g}")


def _of_part(scores: pd.DataFrame, part: str) -> pd.DataFrame:
    return scores.rename(columns=lambda name: name.removeprefix(f"{part}_"))


def activity(r: Results) -> Figure:
    drawing, (panel,) = panels()
    shares = r.activity.pivot(index="from_level", columns="node", values="share_pct")
    if len(shares) > 2 and list(shares.index[:2]) == [0, 1]:
        shares = shares.iloc[1:]
    width = 0.8 / shares.shape[1]
    for place, node in enumerate(shares.columns):
        at = np.arange(len(shares)) - 0.4 + (place + 0.5) * width
        panel.bar(at, shares[node], width, label=plain(f"node {node}"), color=COLOURS[place % len(COLOURS)])
    panel.set_xticks(range(len(shares)), [f"{level:.4g}" for level in shares.index])
    panel.set(
        xlabel=plain(f"{r.split.busy.channel}, from this level to the next"), ylabel="Share of readings, %"
    )
    return _finish(drawing, [panel])


def overall(r: Results) -> Figure:
    drawing, (panel,) = panels()
    _bars(panel, {part: _of_part(r.runs, part) for part in PARTS}, MODELS)
    return _finish(drawing, [panel])


def cycles(r: Results) -> Figure:
    drawing, axes = panels(len(r.sweep.d), 2, height=2.7)
    scores = r.select(r.scores, "d").query(f"ve == {r.sweep.ve[0]}")
    for d, training, test in zip(r.sweep.d, axes[::2], axes[1::2], strict=True):
        rows = r.select(r.cycles, "d").query(f"d == {d}")
        for (name, group), colour in zip(rows.groupby("group"), OTHER_COLOURS, strict=False):
            _line(training, group, "cycle", "training_mae", str(name), colour)
            _line(test, group, "cycle", "test_mae", str(name), colour)
        mean = scores[scores["d"] == d].mean(numeric_only=True)
        for model, marker in ("benchmark", "o"), ("corrfl", "D"):
            test.plot(rows["cycle"].max(), mean[f"test_{model}"], marker, color=MODELS[model], label=model)
        test.axhline(mean["test_last_value"], color=GREY, linestyle="--", label="last_value")
        training.set(title=f"d = {d}, on the cycle's training rows", xlabel="Communication cycle")
        test.set(title=f"d = {d}, on the test half", xlabel="Communication cycle")
        _in_ppm(training, rows[["training_mae"]])
        _in_ppm(test, rows[["test_mae"]].assign(corrfl=mean["test_corrfl"]))
    return _finish(drawing, axes)


def validation_epochs(r: Results) -> Figure:
    drawing, axes = panels(len(r.sweep.d), 2, height=2.7)
    colours = dict(zip(r.peers, OTHER_COLOURS, strict=False)) | MODELS
    for panel, (d, part) in zip(axes, ((d, part) for d in r.sweep.d for part in PARTS), strict=True):
        scores = _of_part(r.select(r.scores, "d").query(f"d == {d}"), part)
        for name, colour in colours.items():
            _line(panel, scores, "ve", name, name, colour)
        panel.set(title=f"d = {d}, on the {part} half", xlabel="Validation epochs, VE")
        _in_ppm(panel, scores[list(colours)])
    return _finish(drawing, axes)


def by_setting(r: Results, setting: str, label: str) -> Figure:
    """Test MAE for each value of one setting, named in `label` at {}."""
    drawing, (panel,) = panels()
    scores = _of_part(r.select(r.scores, setting).query(f"ve == {r.sweep.ve[0]}"), "test")
    colours = MODELS if setting != "preset" else {"published": COLOURS[4]} | MODELS
    _bars(panel, {label.format(value): rows for value, rows in scores.groupby(setting, sort=False)}, colours)
    return _finish(drawing, [panel])


def autoencoder(r: Results) -> Figure:
    drawing, (left, right) = panels(1, 2)
    curves = r.select(r.curves)
    curves = curves.assign(**(1 - curves.filter(like="correlation_")))
    for place, name in enumerate(curves.filter(like="correlation_").columns):
        _line(
            left, curves, "iteration", name, name.removeprefix("correlation_"), COLOURS[place % len(COLOURS)]
        )
    for name, colour in zip(("l1", "l2", "l3"), OTHER_COLOURS, strict=False):
        _line(right, curves, "iteration", name, name.upper(), colour)
    left.set(title="1 − latent correlation, by the groups left out", xlabel="Iteration", yscale="log")
    right.set(title="Losses", xlabel="Iteration", yscale="log")
    left.legend(frameon=False, ncols=3, fontsize=9)
    right.legend(frameon=False, ncols=3, fontsize=9)
    return drawing


def times(r: Results) -> Figure:
    drawing, axes = panels(1, 2, sharey=True)
    for panel, setting, label in zip(axes, ("d", "mdf"), ("d", "MDF"), strict=True):
        costs = r.select(r.costs, setting)
        _line(panel, costs, setting, "corrfl_training_cpu_s", "CorrFL", COLOURS[1])
        _line(panel, costs, setting, "node_training_cpu_s", "one node", COLOURS[0])
        panel.set(xlabel=label, ylabel="Training, CPU seconds", yscale="log", xticks=costs[setting].unique())
    return _finish(drawing, axes)
