"""Getting data in: `simulate`, `inspect` and `fetch`."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.markup import escape
from rich.progress import DownloadColumn, Progress

from corrfl_schemas.errors import InputError
from corrfl_stream.cli.arguments import Data, Json
from corrfl_stream.cli.sections import with_settings
from corrfl_stream.settings.files import Files


class Dataset(StrEnum):
    FINLAND = "finland"


def simulate(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="A new or empty folder, or an earlier simulation.")
    ],
    days: Annotated[int, typer.Option(help="Days of readings.")] = 28,
    rooms: Annotated[int, typer.Option(help="Rooms of six nodes each.")] = 1,
    seed: Annotated[int, typer.Option(help="The same seed gives the same files.")] = 0,
) -> None:
    """Write simulated rooms in the Finland dataset's format."""
    from corrfl_producers.simulator import write_simulated

    write_simulated(folder, days, rooms, seed)
    counts = f"{rooms:,} simulated room{'s' * (rooms > 1)} of {days:,} day{'s' * (days > 1)}"
    typer.echo(f"Wrote {counts} to {folder}", err=True)


@with_settings
def inspect(
    data: Data,
    *,
    files: Files,
    write: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write what was understood as TOML, to correct.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show what is understood of some data: rooms, nodes, groups, units, gaps, and what was dropped."""
    from corrfl_producers.survey_text import print_survey
    from corrfl_stream.load import survey

    found = survey(data, files.options)
    if write:
        found.write_layout(write)
    if as_json:
        typer.echo(json.dumps(found.summary()))
    else:
        print_survey(found.summary())
    if write:
        typer.echo(
            f"Wrote {write}. Commands read it as corrfl.toml in the data folder, or with --layout.", err=True
        )
    if found.problem:
        raise InputError(found.problem)


def fetch(
    dataset: Annotated[Dataset, typer.Argument(help="VTT's indoor air quality data: 13 rooms in 2019.")],
) -> None:
    """Download a public dataset and print its folder. From then on it is the demo's default."""
    from corrfl_producers import finland

    with Progress(
        *Progress.get_default_columns(), DownloadColumn(), console=Console(stderr=True), transient=True
    ) as bars:
        folder = finland.fetch(lambda name: _Bar(bars, name))
    typer.echo(folder)


class _Bar:
    """A rich progress bar that pooch can drive."""

    total = 0

    def __init__(self, bars: Progress, name: str) -> None:
        self.bars, self.name = bars, name
        self.task = bars.add_task(escape(name), total=None)

    def update(self, size: int) -> None:
        self.bars.update(self.task, advance=size, total=self.total or None)

    def reset(self) -> None:
        self.bars.reset(self.task)

    def close(self) -> None:
        self.bars.console.print(f"Downloaded {self.name}", markup=False)
