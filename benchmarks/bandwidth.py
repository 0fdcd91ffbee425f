"""Bytes against MAE, on a simulated room.

python -m benchmarks.bandwidth docs/bandwidth.png      also sweeps every encoding and MDF, and plots them
"""

import sys

from benchmarks.rows import row
from corrfl_producers.simulator import simulate_rooms
from corrfl_stream.offline.backtest import backtest

DAYS = 28
PAPER_BYTES = 8


def run(rooms, encoding, mdf=5):
    return backtest(rooms, encoding=encoding, mdf=mdf, outage="m3", outage_start="25%,60%").summary["rooms"][
        "room00"
    ]


def maes(room):
    return [scores["mae"] for scores in room["live"].values()] + [
        o["mae"]["published"] for o in room["outages"]
    ]


def measure():
    rooms = simulate_rooms(DAYS)
    ours, exact = run(rooms, "4bit"), run(rooms, "exact")
    per_weight = ours["uplink"]["bytes"] / ours["uplink"]["weights"]
    worst_pct = 100 * max(abs(a / b - 1) for a, b in zip(maes(ours), maes(exact), strict=True))
    beats = ours["heartbeats"]
    return [
        row(
            "Uplink, key and value",
            per_weight,
            "bytes a weight",
            "the paper",
            PAPER_BYTES,
            "0.8",
            per_weight <= 0.8,
        ),
        row(
            "  Largest change in a live or published MAE",
            worst_pct,
            "%",
            "exact weights",
            None,
            "0.5",
            worst_pct <= 0.5,
        ),
        row("  Downlink", ours["downlink"]["bytes"], "bytes", "exact weights", exact["downlink"]["bytes"]),
        row("  Heartbeat, key and value", beats["bytes"] / beats["count"], "bytes"),
    ]


def plot(path):
    from matplotlib.figure import Figure

    rooms, figure = simulate_rooms(DAYS), Figure((7.5, 4.6), layout="constrained")
    axes = figure.subplots()
    for encoding in ("4bit", "8bit", "16bit", "exact"):
        points = []
        for mdf in (5, 10, 15):
            room = run(rooms, encoding, mdf)
            outages = room["outages"]
            total = sum(outage["forecasts"] for outage in outages)
            mae = {m: sum(o["mae"][m] * o["forecasts"] for o in outages) / total for m in outages[0]["mae"]}
            points.append((room["uplink"]["bytes"] / DAYS / 1000, mae["published"]))
            axes.annotate(str(mdf), points[-1], xytext=(4, 4), textcoords="offset points", fontsize=8)
        axes.plot(*zip(*points, strict=True), "o-", label=encoding)
    for model, style in (("frozen", "--"), ("connected", ":")):
        axes.axhline(mae[model], color="grey", linestyle=style, label=model)
    axes.set(
        xscale="log",
        xlabel="Uplink of the room, kB a day",
        ylabel="MAE of published during outages of m3, ppm",
    )
    title = (
        f"A simulated room. Each point is marked with its MDF. last_value is at {mae['last_value']:.2f} ppm."
    )
    axes.set_title(title, fontsize=10)
    axes.minorticks_off()
    axes.set_xticks([20, 50, 100, 200, 400], ["20", "50", "100", "200", "400"])
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    plot(sys.argv[1])
