"""The command that connects real sensors."""

import asyncio
import sys
from typing import Annotated

import typer

from corrfl_schemas.errors import InputError
from corrfl_stream.cli.sections import with_settings
from corrfl_stream.services.bridge.settings import Buffering, Mqtt, Sensors
from corrfl_stream.settings.network import Kafka, Serving

SCAN_S = 65
ScanOnly = Annotated[
    bool, typer.Option("--scan", help="Only listen, and print the sensors heard as a configuration.")
]
ScanSeconds = Annotated[float, typer.Option(min=0, help="How long --scan listens.")]


def print_scan(sensors: Sensors, mqtt: Mqtt, seconds: float) -> None:
    from corrfl_producers.mqtt.scan import Scan
    from corrfl_stream.services.bridge.client import listen

    print(f"Listening for {seconds:g} s. Walk past the motion sensors.", file=sys.stderr)
    asyncio.run(listen(mqtt, heard := Scan(sensors.channels), seconds))
    if not heard.found:
        raise InputError("No sensor was heard. Raise --scan-seconds, or check what this user may read.")
    print(heard.toml())


@with_settings
def bridge(
    *,
    scan: ScanOnly = False,
    scan_seconds: ScanSeconds = SCAN_S,
    sensors: Sensors,
    buffering: Buffering,
    mqtt: Mqtt,
    kafka: Kafka,
    serving: Serving,
) -> None:
    """Take readings from MQTT into Kafka, and send outlooks, forecasts, labels and models back."""
    from corrfl_stream.services.lifecycle import refuse_windows, serve

    refuse_windows()
    if scan:
        print_scan(sensors, mqtt, scan_seconds)
        return
    from corrfl_stream.services.bridge.service import Bridge

    serve("bridge", serving, Bridge(sensors, buffering, mqtt, kafka).run)
