"""The tables of docs/results.md, each from the product's own backtest.

    python -m benchmarks.rebuilding ROOMS m3 live --seeds 5

A case is a room with one three-day outage. Its MAEs are means over the seeds.
"""

import argparse
import sys
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

from corrfl_producers.simulator import simulate_rooms
from corrfl_stream.learning.forecast.features import valid_labels
from corrfl_stream.learning.paper import corrfl as paper_corrfl
from corrfl_stream.learning.recipe import Recipe
from corrfl_stream.load import load_rooms
from corrfl_stream.offline.backtest import backtest
from testbed.outage_cases import outage_mae, start_of

STARTS_PCT = (10, 25, 45, 65)
LONG_ROOMS = ("uci-office", "windesheim-917810", "windesheim-999169")
MODELS = ["published", "corrfl", "peer_delta", "frozen", "connected", "peers", "last_value"]


class Recorder:
    """Keeps every step's weights, and rebuilds nothing."""

    def __init__(self):
        self.steps = {}

    def observe(self, observation):
        self.steps[observation.step] = {name: view.weights for name, view in observation.views.items()}

    def rebuild(self, outage):
        return outage.frozen.weights


class PaperForm(Recorder):
    """The paper's autoencoder on the default forecaster, with deviations floored at 0.01."""

    def __init__(self, seed):
        super().__init__()
        self.seed, self.model = seed, None

    def rebuild(self, outage):
        if self.model is None:
            groups = sorted(set().union(*self.steps.values()))
            whole = [step for step in self.steps.values() if len(step) == len(groups)]
            snapshots = {name: np.array([step[name] for step in whole]) for name in groups}
            self.model = paper_corrfl.fit(snapshots, seed=self.seed, floor=0.01).model
        return self.model.rebuild(outage)


class OwnWeights:
    """A perfect rebuilder, for scale: the group's real weights, from a run without the outage."""

    def __init__(self, undisturbed):
        self.undisturbed, self.step = undisturbed, 0

    def observe(self, observation):
        self.step = observation.step

    def rebuild(self, outage):
        known = [k for k, views in self.undisturbed.items() if outage.group in views]
        return self.undisturbed[max(k for k in known if k <= self.step)][outage.group]


@cache
def undisturbed(room, seed):
    recorder = Recorder()
    backtest([room], {"recorder": lambda: recorder}, seed=seed)
    return recorder.steps


def yardsticks(room, seed):
    steps = undisturbed(room, seed)
    return {
        "paper's form": partial(PaperForm, seed),
        "own weights": partial(OwnWeights, steps),
    }


def cases(rooms, seeds, with_yardsticks=False, **outage):
    """A row for each room, start and seed."""
    rows = {}
    for room in rooms:
        for seed in range(seeds):
            print(room.name, "seed", seed, outage, file=sys.stderr)
            extra = yardsticks(room, seed) if with_yardsticks else None
            for percent in STARTS_PCT:
                start = start_of(room, percent)
                rows[room.name, f"{percent}%", seed] = outage_mae(
                    room, start, seed, rebuilders=extra, **outage
                )
    return pd.DataFrame(rows).T.rename_axis(["room", "start", "seed"])


def by_model(runs):
    mae = runs[[*MODELS, *(name for name in runs if name not in (*MODELS, "share"))]]
    ratios = mae.div(mae["frozen"], axis=0)
    return pd.DataFrame(
        {
            "MAE, ppm": mae.mean().map("{:.3f}".format),
            "÷ frozen": ratios.mean().map("{:.3f}".format),
            "worst case": ratios.groupby(["room", "start"]).mean().max().map("{:.3f}".format),
            "worst run": ratios.max().map("{:.3f}".format),
            "gap recovered": ((1 - ratios.mean()) / (1 - ratios["connected"].mean())).map("{:.0%}".format),
        }
    ).rename_axis("model")


def by_case(runs):
    return runs.groupby(["room", "start"]).mean()[[*MODELS, "share"]].map("{:.2f}".format)


def co2_alone(room):
    """The room with one node, which has nothing but the CO₂ history."""
    return replace(room, nodes=(replace(room.labels, name="co2"),))


def live_errors(room, horizon, seed):
    """MAE by model, on the minutes that all of them forecast."""
    whole, alone = (backtest([each], horizon=horizon, seed=seed) for each in (room, co2_alone(room)))
    m3 = whole.forecasts[whole.forecasts["node"].isin([node.name for node in room.groups["m3"]])]
    made = {"CO₂ alone": alone.room_forecasts, "m3": m3, "room": whole.room_forecasts}
    forecasts = pd.DataFrame({name: frame.groupby("made_at")["co2"].mean() for name, frame in made.items()})
    times = pd.to_datetime(room.labels.minutes * 60, unit="s", utc=True)
    labels = pd.Series(valid_labels(Recipe(), room.labels.values[:, 0]), times).dropna()
    forecasts.insert(0, "last_value", labels.reindex(forecasts.index, method="ffill"))
    truth = labels.shift(-horizon, freq="min").reindex(forecasts.index)
    return forecasts.sub(truth, axis=0).dropna().abs().mean()


def live(rooms, seeds):
    tables = {}
    for horizon in (5, 30):
        errors = {r.name: sum(live_errors(r, horizon, seed) for seed in range(seeds)) / seeds for r in rooms}
        tables[horizon] = table = pd.DataFrame(errors).T
        table.loc["mean"] = table.mean()
    return (
        pd.concat(tables, names=["horizon", "room"])
        .map("{:.2f}".format)
        .rename(columns={"room": "room forecast"})
    )


def show(title, frame):
    frame = frame.reset_index()
    lines = [frame.columns, ["---"] * frame.shape[1], *frame.to_numpy()]
    print(f"\n{title}\n", *("| " + " | ".join(map(str, line)) + " |" for line in lines), sep="\n", flush=True)


TABLES = {
    "m3": (LONG_ROOMS, {"with_yardsticks": True}),
    "m1": (LONG_ROOMS, {"missing": ("m1",)}),
    "m2": (LONG_ROOMS, {"missing": ("m2",)}),
    "two": (LONG_ROOMS, {"missing": ("m3", "m2")}),
    "noise": (LONG_ROOMS, {"fault": ("noise", "m1")}),
    "stuck": (LONG_ROOMS, {"fault": ("stuck", "m2")}),
    "seven": (("uci-seven-nodes",), {}),
    "simulated": (("room00",), {}),
    "all": ((), {}),
}
"""The rooms of each, or none for every room in the folder, and its outage."""


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rooms", type=Path, help="the folder of the four public rooms; for `all`, of any")
    parser.add_argument("tables", nargs="+", choices=["live", *TABLES])
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    real = load_rooms(arguments.rooms)
    rooms = {room.name: room for room in [*real, *simulate_rooms(days=24)]}
    for table in arguments.tables:
        if table == "live":
            show(table, live(real, arguments.seeds))
        else:
            names, options = TABLES[table]
            runs = cases([rooms[name] for name in names] or real, arguments.seeds, **options)
            show(f"{table}, by model", by_model(runs))
            show(f"{table}, by case: MAE in ppm, and CorrFL's share", by_case(runs))


if __name__ == "__main__":
    main()
