"""The commands that replay a data set and sum it up."""

from pathlib import Path
from typing import Annotated

import typer

from corrfl_producers.replay import CO2_SENSOR
from corrfl_schemas.control import OutageOrder
from corrfl_schemas.fields import to_iso
from corrfl_stream.cli import summary
from corrfl_stream.cli.arguments import Data, DataOrDefault, ForecastsFile, Json, check_writable, read_rooms
from corrfl_stream.cli.sections import with_settings
from corrfl_stream.settings.files import Files
from corrfl_stream.settings.hardware import Hardware
from corrfl_stream.settings.learning import Learning, Patience
from corrfl_stream.settings.outlook import Ventilation
from corrfl_stream.settings.replay import Pace, Schedule

SHOWN_OUTAGE_AFTER_MIN = 4 * 1440
SHOWN_SENSOR_LOSS_MIN = (8 * 1440, 9 * 1440)

OutlookFile = Annotated[Path | None, typer.Option("--outlook", help="Write every outlook to this CSV file.")]


@with_settings
def demo(
    data: DataOrDefault = None,
    *,
    learning: Learning,
    files: Files,
    schedule: Schedule,
    pace: Pace,
    patience: Patience,
    ventilation: Ventilation,
    hardware: Hardware,
    state: Annotated[
        Path | None, typer.Option(help="Keep Kafka's data and the logs here, and resume from it.")
    ] = None,
    partitions: Annotated[int, typer.Option(min=1, max=64, help="Of each topic.")] = 1,
    no_restart: Annotated[bool, typer.Option("--no-restart", help="Leave a service that dies dead.")] = False,
    exit_when_done: Annotated[
        bool, typer.Option("--exit-when-done", help="Stop when the replay ends.")
    ] = False,
    forecasts: ForecastsFile = None,
    outlook: OutlookFile = None,
    as_json: Json = False,
) -> None:
    """Start Kafka and every service, replay the data, and show what happens."""
    from corrfl_stream.demo.run import Demo, Plan

    check_writable(forecasts, outlook)
    rooms = read_rooms(data, files)
    shown = []
    if data is None and not schedule.model_fields_set and "m3" in rooms[0].groups:
        first = int(rooms[0].labels.minutes[0])
        schedule = Schedule(outage=("m3",), outage_start=(to_iso(first + SHOWN_OUTAGE_AFTER_MIN),))
        start, end = (first + after_min for after_min in SHOWN_SENSOR_LOSS_MIN)
        shown = [OutageOrder(room=room.name, group=CO2_SENSOR, start=start, end=end) for room in rooms]
    schedule.orders(rooms)
    plan = Plan(
        data, rooms, learning, files, schedule, pace, patience, ventilation.for_rooms(rooms), hardware, shown
    )
    run = Demo(plan, state, partitions, not no_restart, exit_when_done, as_json, forecasts, outlook)
    if result := run.run():
        summary.show(result, as_json)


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
    from corrfl_stream.state.warm_start import SavedState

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
