"""A site whose link upstream is cut for a simulated week, beside a twin that has no link. It needs Linux.

For the first days the link swallows all, as a pulled cable does, and then it refuses every connection. The
client's waits between attempts are shortened, so that it fails hundreds of times.
"""

import asyncio
import multiprocessing
import socket
import tempfile
from contextlib import AsyncExitStack, ExitStack
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.joined import DAYS_BEFORE, SteppedSite, until
from benchmarks.rows import row
from corrfl_producers.simulator import simulate_rooms
from corrfl_schemas.sensing import DAY_MIN
from corrfl_stream.services import reconnect
from corrfl_stream.services.kafka import clients
from corrfl_stream.services.lifecycle import serve
from corrfl_stream.services.upstream import client
from corrfl_stream.settings.network import Serving
from testbed.secured import secured_cluster
from testbed.wire import Wire

ROOMS, SITE = 2, "north"
SWALLOWED_DAYS, REFUSED_DAYS = 2, 4
"""After the first day without a link, from whose end growth is measured."""
LINKED_MIN = 60
CONNECT_S, SWALLOWED_S = client.CONNECT_S, 0.2
GROWTH_MB = 2
"""What the heaps of two such processes may differ by."""


class Size(NamedTuple):
    resident_mb: float
    descriptors: int
    folder_mb: float
    outlooks: int
    failures: int


async def _obey(orders, path, rooms, kafka):
    """Each order is whether the link is to be up, and how many minutes to live."""
    site, process, failures = SteppedSite(path, rooms, kafka and SITE), psutil.Process(), 0
    async with AsyncExitStack() as stack:
        if kafka:
            link = await stack.enter_async_context(site.linked(kafka, LONGEST_RETRY_S=0.15))
            attempt = link._talk

            async def count():
                nonlocal failures
                try:
                    await attempt()
                finally:
                    failures += 1

            link._talk = count
        while order := await asyncio.to_thread(orders.recv):
            is_up, minutes = order
            client.CONNECT_S = CONNECT_S if is_up else SWALLOWED_S
            for _ in range(minutes):
                site.pass_minute()
                await asyncio.sleep(0.001)  # The client's turn.
                # The first heartbeat finds the cut, within that minute.
                await until(lambda up=is_up: not kafka or up != bool(site.mailbox.failure))
            folder_mb = sum(file.stat().st_size for file in path.rglob("*")) / 1e6
            orders.send(
                Size(process.memory_info().rss / 1e6, process.num_fds(), folder_mb, site.outlooks, failures)
            )


def _site(*arguments):
    reconnect.WAITS_A_COLLECTION = 0  # Real attempts are far enough apart for a collection after each.
    serve("site", Serving(), lambda _: _obey(*arguments))  # For its settings of the garbage collector.


def measure():
    rooms, spawn = simulate_rooms(DAYS_BEFORE + 8, ROOMS), multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        folder, wire = Path(stack.enter_context(tempfile.TemporaryDirectory())), stack.enter_context(Wire())
        cluster, login = stack.enter_context(secured_cluster(folder, [SITE], [SITE], sasl_wire=wire))
        asyncio.run(clients.prepare_site(cluster.kafka, SITE))
        pipes = []
        for name, kafka in {"cut": login(SITE, sasl_password_file=folder / "password"), "twin": None}.items():
            ours, theirs = spawn.Pipe()
            (process := spawn.Process(target=_site, args=(theirs, folder / name, rooms, kafka))).start()
            stack.callback(process.join)
            stack.callback(process.kill)
            theirs.close()
            pipes.append(ours)

        def live(minutes, is_up=False):
            for pipe in pipes:
                pipe.send((is_up, minutes))
            return [pipe.recv() for pipe in pipes]

        linked, _ = live(LINKED_MIN, is_up=True)
        wire.is_cut = True
        first, twin_first = live(DAY_MIN)
        live(SWALLOWED_DAYS * DAY_MIN)
        with socket.socket() as deaf:
            deaf.bind(("127.0.0.1", 0))
            broker_port, wire.to_port = wire.to_port, deaf.getsockname()[1]
            last, twin = live(REFUSED_DAYS * DAY_MIN)
        wire.is_cut, wire.to_port = False, broker_port
        back, _ = live(1, is_up=True)

    alone = "a twin with no link"
    grown_mb, twin_grown_mb = last.resident_mb - first.resident_mb, twin.resident_mb - twin_first.resident_mb
    due, same = ROOMS * (LINKED_MIN + (1 + SWALLOWED_DAYS + REFUSED_DAYS) * DAY_MIN), "the same"
    return [
        row("Failed attempts to reconnect in a week", last.failures, "attempts"),
        row("Memory after a week with the link cut", last.resident_mb, "MB", alone, twin.resident_mb),
        row(
            "  its growth from the first day",
            grown_mb,
            "MB",
            alone,
            twin_grown_mb,
            same,
            grown_mb < twin_grown_mb + GROWTH_MB,
        ),
        row(
            "Its open files and sockets",
            last.descriptors,
            "",
            alone,
            twin.descriptors,
            "1 attempt's",
            last.descriptors <= twin.descriptors + 1,
        ),
        row(
            "  with the link back",
            back.descriptors,
            "",
            "before the cut",
            linked.descriptors,
            same,
            back.descriptors <= linked.descriptors,
        ),
        row(
            "Its folder",
            last.folder_mb,
            "MB",
            alone,
            twin.folder_mb,
            same,
            last.folder_mb < 1.01 * twin.folder_mb,
        ),
        row("Its outlooks", last.outlooks, "", "one a room and minute", due, same, last.outlooks == due),
    ]
