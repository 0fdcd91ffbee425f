"""The command that runs a local Kafka."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from corrfl_schemas.errors import InputError
from corrfl_stream.settings.network import BROKER_PORT


def broker(
    state: Annotated[
        Path | None, typer.Option(help="Kafka's data. By default in your user data folder.")
    ] = None,
    port: Annotated[int, typer.Option(min=1, max=65535, help="On 127.0.0.1.")] = BROKER_PORT,
) -> None:
    """Run a single-node Kafka on loopback, with no Docker."""
    import platformdirs

    from corrfl_stream.demo.broker import prepare_broker
    from corrfl_stream.demo.processes import free_ports
    from corrfl_stream.services.lifecycle import refuse_windows

    refuse_windows()
    free, controller_port = free_ports(port, 0)
    if free != port:
        raise InputError(f"Port {port} is in use. Stop what uses it, or set another --port.")
    folder = state or platformdirs.user_data_path("corrfl") / "broker"
    command = prepare_broker(folder, port, controller_port).command
    print(f"Kafka starts on 127.0.0.1:{port}, with its data in {folder}.", file=sys.stderr, flush=True)
    os.execv(command[0], list(command))
