"""`--scan`: listen to a broker until the user stops it, and then print a configuration."""

import asyncio
import math
import os
import signal
import sys
import time

import aiomqtt

from corrfl_producers.mqtt.scan import Scan
from corrfl_schemas.errors import InputError
from corrfl_stream.services.bridge.client import listen
from corrfl_stream.services.bridge.settings import Mqtt, Sensors

TICK_S = 0.2
UNATTENDED_S = 65
"""Without a terminal nobody can press Ctrl-C, so the scan ends once most sensors have had their turn."""


def print_scan(sensors: Sensors, mqtt: Mqtt, seconds: float | None) -> None:
    """Only the configuration goes to the standard output, so that it can be sent to a file."""
    if seconds is None and not (os.isatty(0) or os.isatty(2)):
        seconds = UNATTENDED_S
    asyncio.run(_scan(scan := Scan(sensors.channels), mqtt, seconds))
    if not scan.found:
        raise InputError("No sensor was heard. Listen for longer, or check what this user may read.")
    print(scan.toml())


async def _scan(scan: Scan, mqtt: Mqtt, seconds: float | None) -> None:
    def hear(message: aiomqtt.Message) -> None:
        scan.hear(message.topic.value, message.payload, message.retain, int(time.time() // 60))

    stopped = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    until = "until you press Ctrl-C" if seconds is None else f"for {seconds:g} s"
    print(
        f"Listening {until}. Walk past the motion sensors. Some sensors speak only every 15 minutes.",
        file=sys.stderr,
    )
    listening = asyncio.create_task(listen(mqtt, hear))
    end_s = time.monotonic() + (math.inf if seconds is None else seconds)
    while not (listening.done() or stopped.is_set() or time.monotonic() >= end_s):
        await asyncio.sleep(TICK_S)
        for line in scan.news():
            print(f"  {line}", file=sys.stderr)
    # Before Python 3.12, aiomqtt loses a cancellation that comes just as the broker answers.
    while listening.cancel():
        await asyncio.wait([listening], timeout=TICK_S)
    if not listening.cancelled():
        listening.result()
