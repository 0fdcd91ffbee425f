"""A room's results as one HTML page and its CSV tables."""

from pathlib import Path

import pandas as pd

from corrfl_stream.learning.rebuild.tensors import device_name
from corrfl_stream.offline import page
from corrfl_stream.offline.page import figure, heading, notice, paragraph
from corrfl_stream.offline.paper import figures
from corrfl_stream.offline.paper.experiment import PARTS
from corrfl_stream.offline.paper.results import Results

MODELS = ("benchmark", "corrfl", "connected", "last_value")
GAINS = ("gain_ppm", "ir_pct", "megabytes", "pi_mb_per_point")
TITLES = {
    "mdf": "MDF",
    "ve": "VE",
    "gain_ppm": "gain, ppm",
    "ir_pct": "IR, %",
    "megabytes": "U, MB",
    "pi_mb_per_point": "PI, MB a point",
    "training_megabytes": "training data, MB",
    "node_training_cpu_s": "one node's training, CPU s",
    "corrfl_training_cpu_s": "CorrFL's training, CPU s",
    "rebuild_s": "one rebuild, CPU s",
    "test_forecasts_s": "forecasting the test half, CPU s",
    "seeds": "seeds in which it held",
}


class Report:
    def __init__(self, results: Results, verdicts: pd.DataFrame) -> None:
        self.r, self.verdicts = results, verdicts
        self.tables: dict[str, pd.DataFrame] = {}
        sweep = results.sweep
        self.d, self.ve, self.mdf = f"d = {sweep.d[0]}", f"VE = {sweep.ve[0]}", f"MDF {sweep.mdf[0]}"

    def write(self, folder: Path) -> Path:
        room = self.r.split.room
        blocks = [*self._opening(), *self._findings(), *self._sweeps(), *self._costs(), *self._extras()]
        (folder / "tables").mkdir(parents=True, exist_ok=True)
        for name in {"ablation", "presets"} - self.tables.keys():
            (folder / "tables" / f"{name}.csv").unlink(missing_ok=True)
        for name, table in self.tables.items():
            (folder / "tables" / f"{name}.csv").write_bytes(page.to_csv(table))
        title = f"The CorrFL experiment on {room.name}" + " (simulated)" * room.simulated
        (folder / "report.html").write_text(page.page(title, blocks), encoding="utf-8")
        return folder / "report.html"

    def _link(self, name: str, table: pd.DataFrame) -> str:
        self.tables[name] = table.assign(simulated=True) if self.r.split.room.simulated else table
        return page.download(self.tables[name], f"{name}.csv")

    def _table(self, name: str, table: pd.DataFrame) -> list[str]:
        titled = table.rename(columns=lambda c: TITLES.get(c, c.removeprefix("test_")))
        return [page.table(titled), self._link(name, table)]

    def _scores(self, setting: str, models: tuple[str, ...] = MODELS) -> pd.DataFrame:
        return self.r.scores_by(setting)[[*(f"test_{model}" for model in models), *GAINS]].reset_index()

    def _opening(self) -> list[str]:
        split, sweep, mean = self.r.split, self.r.sweep, self.r.runs.mean()
        busy = len(split.validation) + len(split.test)
        groups = "; ".join(
            f"{name}: {', '.join(node.name for node in nodes)} ({', '.join(nodes[0].channels)})"
            for name, nodes in split.room.groups.items()
        )
        settings = {"d": sweep.d, "VE": sweep.ve, "MDF": sweep.mdf, "seeds": sweep.seeds}
        return [
            *(
                [notice("This room is simulated. Nothing here was measured in a building.")]
                * split.room.simulated
            ),
            paragraph(
                f"Over all runs, the rebuilt model's MAE was {mean['test_corrfl']:,.1f} ppm, against "
                f"{mean['test_benchmark']:,.1f} for the frozen benchmark and {mean['test_connected']:,.1f} "
                f"had {split.silent} stayed connected. Forecasting that CO₂ stays as it is (last_value) gave "
                f"{mean['test_last_value']:,.1f} on the same test minutes."
            ),
            paragraph(
                f"Groups: {groups}. {split.silent} goes silent. Minutes with {split.busy} are busy: "
                f"{busy:,} of {busy + len(split.quiet):,} rows ({busy / (busy + len(split.quiet)):.1%}). "
                f"An epoch is {len(split.training):,} quiet rows. "
                f"The earlier {len(split.validation):,} busy rows are for "
                f"validation and the later {len(split.test):,} for the test. Settings: "
                + "; ".join(f"{name} {', '.join(map(str, values))}" for name, values in settings.items())
                + "."
            ),
            paragraph(
                "The method is that of Shaer and Shami, IEEE TNSM, 2023, doi:10.1109/TNSM.2023.3278937. "
                "The formulas are our reading of its text, and settings that the text omits come from the "
                "authors' code. Errors are in ppm. Lines and bars are means of the seeds; bands and whiskers "
                "show the range."
            ),
        ]

    def _findings(self) -> list[str]:
        runs = self.r.runs
        overall = pd.DataFrame({"model": MODELS})
        for part in PARTS:
            for name, measure in ("mean", "mean"), ("median", "median"), ("deviation", "std"):
                overall[f"{part} {name}"] = [runs[f"{part}_{model}"].agg(measure) for model in MODELS]
        return [
            heading("The paper's claims on this data"),
            paragraph(
                "A verdict compares means over the seeds, and is no test of significance. "
                f"For a claim about one setting, the others stay at {self.d}, {self.ve} and {self.mdf}."
            ),
            *self._table("claims", self.verdicts),
            heading("Activity"),
            figure(
                figures.activity(self.r), "The channel that decides what is busy. The CSV has every level."
            ),
            self._link("activity", self.r.activity),
            heading("CorrFL against the benchmark"),
            figure(figures.overall(self.r), f"The silent group's models over all {len(runs)} runs."),
            *self._table("overall", overall.round(6)),
            self._link("runs", runs),
        ]

    def _sweeps(self) -> list[str]:
        r = self.r
        return [
            heading("The delay, d"),
            figure(
                figures.cycles(r), f"Each group's FedAvg at the end of each cycle. {self.ve}, {self.mdf}."
            ),
            self._link("cycles", r.select(r.cycles, "d")),
            paragraph(
                "Tables give the test MAE. IR = 100 (benchmark − corrfl) / benchmark, of the means. "
                "PI = U / IR, where U is the weights sent during validation; there is none without a gain."
            ),
            *self._table("by_d", self._scores("d")),
            heading("Validation epochs, VE"),
            figure(
                figures.validation_epochs(r),
                f"At 0 the outage has just begun. {self.mdf}; the table is for {self.d}.",
            ),
            *self._table("by_ve", self._scores("ve").query(f"ve in {list(r.sweep.ve)}")),
            self._link("epochs", r.select(r.scores, "d").dropna(axis=1, how="all")),
            heading("Model dispatch frequency, MDF"),
            figure(figures.by_setting(r, "mdf", "MDF {}"), f"On the test half. {self.d}, {self.ve}."),
            *self._table("by_mdf", self._scores("mdf")),
            heading("Latent correlations"),
            figure(figures.autoencoder(r), f"Lower on the left is more correlated. {self.d}, {self.mdf}."),
            self._link("correlations", r.select(r.curves)),
        ]

    def _costs(self) -> list[str]:
        costs = self.r.select(self.r.costs, "d", "mdf")
        first = costs.iloc[0]
        shown = ["snapshots", *(name for name in TITLES if name in costs and name != "mdf")]
        table = costs.groupby(["d", "mdf"])[shown].mean().astype({"snapshots": int}).reset_index()
        return [
            heading("Time and data size"),
            paragraph(
                f"The views have {', '.join(map(str, first['view_sizes']))} weights. One snapshot of them "
                f"all, which is also the data of one inference, is {first['bytes_per_snapshot']:,} bytes at "
                f"the paper's 8 a weight. The autoencoder ran on: {device_name()}."
            ),
            figure(figures.times(self.r), f"By d at {self.mdf}, and by MDF at {self.d}."),
            *self._table("costs", table),
        ]

    def _extras(self) -> list[str]:
        if not self.r.sweep.extras:
            return [notice("The ablation and the default preset were left out, by --paper-only.")]
        caption = f"On the test half. {self.d}, {self.ve}, {self.mdf}."
        return [
            heading("Without L2 and L3"),
            paragraph(
                "The same snapshots and the same start, with only some of the losses carrying gradient."
            ),
            figure(figures.by_setting(self.r, "losses", "{}"), caption),
            *self._table("ablation", self._scores("losses")),
            heading("The default preset on the same split"),
            paragraph(
                "Its own forecaster and autoencoder, on the same rows in time order. Published is what the "
                "trainer would send: the blend of CorrFL and peer delta that rehearsal chose. Gain and IR "
                "are CorrFL's alone."
            ),
            figure(figures.by_setting(self.r, "preset", "{} preset"), caption),
            *self._table("presets", self._scores("preset", (*MODELS, "published"))),
        ]
