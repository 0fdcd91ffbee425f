"""The `corrfl` command."""

import sys

import typer

from corrfl_schemas.errors import InputError
from corrfl_stream.cli import (
    backtest,
    bridge,
    compose,
    data,
    demo,
    export,
    monitor,
    paper,
    relearn,
    replay,
    retire,
    roles,
    run,
    topics,
)

app = typer.Typer(
    help="Federated CO₂ forecasting that keeps a silent sensor group's model learning.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

app.command(rich_help_panel="Try it")(demo.demo)
app.command(rich_help_panel="Try it")(backtest.backtest)
app.command(rich_help_panel="Try it")(paper.paper)
app.command(rich_help_panel="Try it")(replay.outage)
app.command(rich_help_panel="A building")(run.run)
app.command(rich_help_panel="Data")(data.simulate)
app.command(rich_help_panel="Data")(data.inspect)
app.command(rich_help_panel="Data")(data.fetch)
app.command(rich_help_panel="Data")(export.export)
app.command(rich_help_panel="Services")(demo.broker)
app.command(rich_help_panel="Services")(bridge.bridge)
app.command(rich_help_panel="Services")(replay.replay)
app.command(rich_help_panel="Services")(roles.worker)
app.command(rich_help_panel="Services")(roles.trainer)
app.command(rich_help_panel="Services")(roles.referee)
app.command(rich_help_panel="Services")(monitor.monitor)
app.command(rich_help_panel="Services")(topics.topics)
app.command(rich_help_panel="Services")(retire.retire)
app.command(rich_help_panel="Services")(relearn.relearn)
app.command(rich_help_panel="Services")(compose.compose)


def main() -> None:
    try:
        app(prog_name="corrfl")
    except InputError as error:
        message = str(error)
    except ModuleNotFoundError as error:
        if not error.name or error.name.startswith("corrfl_"):
            raise
        message = (
            f"This command needs {error.name}, which a site's small install leaves out. "
            "For everything, run `pip install -c constraints.txt .` in the project's folder."
        )
    except (
        FileNotFoundError,
        FileExistsError,
        IsADirectoryError,
        NotADirectoryError,
        PermissionError,
    ) as error:
        message = f"{error.filename}: {error.strerror}. Check the path and its permissions."
    else:
        return
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(2)
