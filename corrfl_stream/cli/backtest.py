"""The command that replays a data set without a broker."""

from pathlib import Path
from typing import Annotated

import typer

from corrfl_stream.cli import summary
from corrfl_stream.cli.arguments import (
    Data,
    ForecastsFile,
    Json,
    OutlookFile,
    check_writable,
    read_rooms,
)
from corrfl_stream.cli.sections import with_settings
from corrfl_stream.settings.files import Files
from corrfl_stream.settings.learning import Hardware, Learning
from corrfl_stream.settings.outlook import Ventilation
from corrfl_stream.settings.replay import Schedule


@with_settings
def backtest(
    data: Data,
    *,
    learning: Learning,
    files: Files,
    schedule: Schedule,
    ventilation: Ventilation,
    hardware: Hardware,
    forecasts: ForecastsFile = None,
    outlook: OutlookFile = None,
    report: Annotated[
        Path | None, typer.Option(help="Write an HTML page that says whether this would help in these rooms.")
    ] = None,
    save_state: Annotated[
        Path | None, typer.Option(help="Save all that was learned, for --warm-start and `corrfl export`.")
    ] = None,
    as_json: Json = False,
) -> None:
    """The same run as the demo's, without a broker, in seconds."""
    from rich.console import Console
    from rich.progress import Progress

    check_writable(forecasts, outlook, report, save_state)
    rooms = read_rooms(data, files)
    orders = schedule.orders(rooms)
    from corrfl_stream.offline.backtest import Backtest
    from corrfl_stream.roles.warm_start import SavedState

    hardware.use()
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("Replaying", total=1)
        run = Backtest(rooms, learning, orders, {}, forecasts is not None, ventilation, outlook is not None)
        run.run(progress=lambda share: progress.update(task, completed=share))
        if report:
            from corrfl_stream.offline.report.document import write_report
            from corrfl_stream.offline.report.next_step import Asked

            task = progress.add_task("Writing the report", total=1)
            asked = Asked(data, report, files, learning, ventilation)
            write_report(rooms, run.summary, asked, lambda share: progress.update(task, completed=share))
    if forecasts:
        run.log.write(forecasts)
    if outlook:
        run.outlook_log.write(outlook)
    if save_state:
        SavedState.of(run.worker, run.trainer, run.outlook).write(save_state)
    summary.show(run.summary, as_json)
