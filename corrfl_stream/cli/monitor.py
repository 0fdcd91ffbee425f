"""The command that runs the monitor."""

from typing import Annotated

import typer

from corrfl_stream.cli.sections import with_settings
from corrfl_stream.settings.network import MONITOR_PORT, Kafka, Serving


@with_settings
def monitor(
    *,
    http_name: Annotated[
        list[str] | None,
        typer.Option(
            envvar="CORRFL_HTTP_NAME",
            help="A host name to answer to, beside localhost and any IP address. Repeat it for several.",
        ),
    ] = None,
    kafka: Kafka,
    serving: Serving,
) -> None:
    """Serve the status page, and /metrics for Prometheus."""
    from corrfl_stream.services.monitor.service import run_monitor

    run_monitor(
        kafka, serving.model_copy(update={"http_port": serving.http_port or MONITOR_PORT}), http_name or ()
    )
