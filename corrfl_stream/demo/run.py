"""`corrfl demo`: a broker, every service as its own process, and a replay to watch."""

import asyncio
import json
import shlex
import signal
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from corrfl_producers.replay import LABELS, sources
from corrfl_producers.room import Room
from corrfl_schemas import topics
from corrfl_schemas.control import Clock
from corrfl_schemas.decode import decode
from corrfl_schemas.errors import InputError
from corrfl_stream.demo.broker import prepare_broker
from corrfl_stream.demo.processes import free_ports, lock_folder
from corrfl_stream.demo.screen import Screen
from corrfl_stream.demo.supervisor import Supervisor
from corrfl_stream.learning.forecast.learner import warm_up
from corrfl_stream.reporting.forecast_log import ForecastLog
from corrfl_stream.reporting.ledger import Ledger
from corrfl_stream.services.kafka import clients
from corrfl_stream.services.kafka.sink import send, to_records
from corrfl_stream.services.kafka.tail import tail
from corrfl_stream.services.lifecycle import quiet_kafka_logs
from corrfl_stream.services.replay.steering import read_steering
from corrfl_stream.settings.files import Files
from corrfl_stream.settings.learning import Learning, Patience
from corrfl_stream.settings.network import BROKER_PORT, MONITOR_PORT, Kafka
from corrfl_stream.settings.replay import Pace, Schedule
from corrfl_stream.settings.section import flags


@dataclass(frozen=True)
class Plan:
    data: Path | None
    rooms: list[Room]
    learning: Learning
    files: Files
    schedule: Schedule
    pace: Pace
    patience: Patience

    def commands(self, bootstrap: str) -> dict[str, list[str]]:
        """Each process's arguments to `corrfl`, whole, so that a user can run one again by hand."""
        kafka = ["--bootstrap", bootstrap, "--connect-timeout", "120"]
        data = [*([str(self.data.resolve())] if self.data else []), *flags(self.files)]
        learning, patience = flags(self.learning), flags(self.patience)
        replay = ["replay", *data, *kafka, *flags(self.schedule), *flags(self.pace), "--no-start-clock"]
        groups = [source for source in sources(self.rooms) if source != LABELS]
        return {
            "trainer": ["trainer", *kafka, *learning, *patience],
            "monitor": ["monitor", *kafka],
            "referee": ["referee", *data, *kafka, *learning],
            **{
                f"worker-{name}": ["worker", "--group", name, *kafka, *learning, *patience] for name in groups
            },
            **{f"producer-{name}": [*replay, "--group", name] for name in sources(self.rooms)},
        }


@dataclass
class Demo:
    plan: Plan
    state: Path | None = None
    partitions: int = 1
    restart: bool = True
    exit_when_done: bool = False
    as_json: bool = False
    forecasts: Path | None = None

    def __post_init__(self) -> None:
        self._ledger, self._log = Ledger(), ForecastLog()
        self._began_s: float | None = None

    def run(self) -> dict[str, Any] | None:
        """The summary, or None if it was stopped before the replay began."""
        quiet_kafka_logs()
        with ExitStack() as stack:
            folder = self.state or Path(
                stack.enter_context(tempfile.TemporaryDirectory(prefix="corrfl-demo-"))
            )
            stack.enter_context(lock_folder(folder))
            print("Starting Kafka…", file=sys.stderr)
            port, controller_port = free_ports(BROKER_PORT, 0)
            self._kafka = Kafka(
                bootstrap=f"127.0.0.1:{port}", partitions=self.partitions, connect_timeout=120
            )
            self._supervisor = Supervisor(prepare_broker(folder, port, controller_port), folder, self.restart)
            try:
                return asyncio.run(self._until_stopped())
            finally:
                # A second Ctrl-C must not cut the clean-up short.
                signal.signal(signal.SIGINT, signal.SIG_IGN)
                self._supervisor.stop(keep_state=self.state is not None)

    async def _until_stopped(self) -> dict[str, Any] | None:
        show = asyncio.create_task(self._show())
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, show.cancel)
        with suppress(asyncio.CancelledError):
            await show
        if self._began_s is None:
            return None
        summary = self._ledger.summary(time.monotonic() - self._began_s)
        if self.forecasts:
            async with tail(self._kafka, self.partitions, [topics.FORECASTS]) as forecasts:
                async for topic, records in forecasts.rest():
                    for message in decode(topic, records):
                        self._log.note(message)
            self._log.write(self.forecasts)
        return summary

    async def _show(self) -> None:
        supervisor = self._supervisor
        await self._start()
        url = f"http://127.0.0.1:{supervisor.ports['monitor']}"
        again = {
            name: shlex.join(["corrfl", *c]) for name, c in self.plan.commands(self._kafka.bootstrap).items()
        }
        async with tail(self._kafka, self.partitions, [topics.SCORES, topics.EVENTS]) as reports:
            with Screen(self._ledger, supervisor, url, again) as screen:
                if self.as_json:
                    pids = {name: child.pid for name, child in supervisor.children.items()}
                    up = {
                        "bootstrap": self._kafka.bootstrap,
                        "status_url": f"{url}/",
                        "metrics_url": f"{url}/metrics",
                    }
                    print(json.dumps(up | {"pids": pids}), flush=True)
                while not (self.exit_when_done and self._finished()):
                    for topic, records in await reports.some(0):
                        for message in decode(topic, records):
                            self._ledger.note(message)
                            screen.note(message)
                            if self.forecasts:
                                self._log.note(message)
                    screen.update(supervisor.tend())
                    await asyncio.sleep(0.1)

    async def _start(self) -> None:
        supervisor, kafka = self._supervisor, self._kafka
        supervisor.broker.start()
        # Once, while the broker starts, or on a first run each worker would compile the same kernel.
        await asyncio.to_thread(warm_up)
        preparing = asyncio.create_task(clients.prepare_topics(kafka))
        while not (await asyncio.wait([preparing], timeout=0.2))[0]:
            supervisor.check_alive()
        self.partitions = preparing.result()
        speed = self.plan.pace.speed
        elapsed_min = min((await read_steering(kafka, self.partitions)).produced_min.values(), default=0)
        async with clients.producer(kafka) as producer:

            async def set_clock(started_at_s: float | None) -> None:
                clock = Clock(started_at_s=started_at_s, elapsed_min=elapsed_min, speed=speed)
                await send(producer, to_records([clock], self.partitions))

            await set_clock(None)
            print("Starting the services…", file=sys.stderr)
            supervisor.add(self.plan.commands(kafka.bootstrap), MONITOR_PORT)
            await supervisor.start()
            await set_clock(time.time())
        self._began_s = time.monotonic()

    def _finished(self) -> bool:
        if all(self._ledger.rooms[room.name].finished for room in self.plan.rooms):
            return True
        stopped = self._supervisor.stopped
        if lost := stopped & {"broker", "trainer", "referee"}:
            raise InputError(
                f"The replay cannot finish without the {min(lost)}. Run it without --no-restart."
            )
        return False
