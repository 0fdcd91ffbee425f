"""The summary of a demo or a backtest, on standard output."""

import json
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

_MEANINGS = {
    "published": "what the trainer sent",
    "frozen": "the group's last own weights",
    "corrfl": "the autoencoder alone",
    "connected": "had it gone on learning",
    "peers": "the other groups' forecasts",
    "last_value": "no model: CO₂ stays as it is",
}


def show(summary: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(summary), flush=True)
        return
    console = Console(highlight=False, markup=False)
    for name, room in summary["rooms"].items():
        console.print(f"\n{name}{' (simulated)' * room['simulated']}", style="bold")
        table = Table("group", "nodes", box=None)
        for heading in ("forecasts", "MAE ppm", "last_value", "ratio"):
            table.add_column(heading, justify="right")
        for group, scores in (room["live"] | {"room": room["room_forecast"]}).items():
            nodes = Text(", ".join(room["groups"].get(group, ["(combined)"])))
            table.add_row(Text(group), nodes, *_figures(scores))
        console.print(table)
        up_mb, down_mb = room["uplink"]["bytes"] / 1e6, room["downlink"]["bytes"] / 1e6
        console.print(f"Weights sent: {up_mb:.2f} MB up, {down_mb:.2f} MB down.")
        for outage in room["outages"]:
            _show_outage(console, outage)
        for note in room["notes"]:
            console.print(note)
    console.print(f"\n{summary['readings']:,} readings in {summary['seconds']:.1f} s.")


def _figures(scores: dict[str, Any] | None) -> list[str]:
    if not scores or not scores["forecasts"]:
        return ["0"]
    ratio = f"{scores['mae'] / scores['last_value']:.3f}" if scores["last_value"] else ""
    return [f"{scores['forecasts']:,}", f"{scores['mae']:.2f}", f"{scores['last_value']:.2f}", ratio]


def _show_outage(console: Console, outage: dict[str, Any]) -> None:
    console.print(
        f"\nOutage of {outage['group']}, {outage['start']} to {outage['end'] or 'now'}: "
        f"{outage['rebuilt_models']} rebuilt models, {outage['corrfl_share']:.0%} CorrFL."
    )
    table = Table("model", "MAE ppm", "", box=None)
    table.columns[1].justify = "right"
    for model, mae in outage["mae"].items():
        table.add_row(Text(model), f"{mae:.3f}", _MEANINGS.get(model, ""))
    console.print(table)
    if outage["improvement_pct"] is not None:
        gain_ppm = outage["mae"]["frozen"] - outage["mae"]["published"]
        console.print(
            f"Gain of published over frozen: {gain_ppm:+.3f} ppm ({outage['improvement_pct']:+.1f}%)."
        )
