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
from corrfl_stream.services.bridge.client import listen, until_one_ends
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

    async def show_news() -> None:
        while not stopped.is_set() and time.monotonic() < end_s:
            await asyncio.sleep(TICK_S)
            for line in scan.news():
                print(f"  {line}", file=sys.stderr)

    stopped, end_s = asyncio.Event(), time.monotonic() + (math.inf if seconds is None else seconds)
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    until = "until you press Ctrl-C" if seconds is None else f"for {seconds:g} s"
    print(
        f"Listening {until}. Walk past the motion sensors. Some sensors speak only every 15 minutes.",
        file=sys.stderr,
    )
    await until_one_ends(listen(mqtt, hear), show_news())
