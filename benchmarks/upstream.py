"""All that a site of 20 simulated rooms sends upstream in a day, against sending its readings with gzip.

Bytes are counted on the socket, to a real broker with TLS, logins and ACLs and a real trainer. The rooms have
learned for four days. The site's clock moves on only once the minute's request is answered, so each is framed
and compressed by itself, as in a building. What goes by the wall clock is measured apart and added. As a
check on both, a real `corrfl run --upstream` meanwhile idles on the real clock.
"""

import asyncio
import json
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import patch

import numpy as np
from aiokafka import AIOKafkaProducer

from benchmarks.joined import (
    DAYS_BEFORE,
    MONDAY,
    STEP_MIN,
    SteppedSite,
    carried,
    learned_before,
    timed_bytes,
    until,
)
from benchmarks.rows import row
from corrfl_producers.simulator import simulate_rooms
from corrfl_schemas import topics
from corrfl_schemas.fields import to_iso
from corrfl_schemas.sensing import DAY_MIN
from corrfl_stream.demo.processes import Child, free_ports, stop
from corrfl_stream.services.kafka import clients
from corrfl_stream.services.kafka.login import login_options
from corrfl_stream.services.upstream import client
from corrfl_stream.settings.section import flags
from testbed.mosquitto import Mosquitto
from testbed.secured import secured_cluster
from testbed.site_stand import values_at
from testbed.stack import CORRFL, messages, metric, wait_for
from testbed.wire import Wire

ROOMS = 20
SITES = ("north", "south")
JOINING_MIN = STEP_MIN + 5
"""Not counted: the rooms meet their devices, and send their first weights."""
POLL_S = client.POLL_MS / 1000
SPELL_MIN, SPELLS = 4, 4
"""A spell holds one fetch request."""


async def _day(site, kafka, wire):
    """(minutes, 2) bytes up and down."""
    send, answered = client.send, []

    async def send_and_count(*request):
        answered.append(await send(*request))

    with patch.object(client, "send", send_and_count):
        async with site.linked(kafka):
            await until(lambda: answered)
            connections, totals = wire.connections, []
            for _ in range(JOINING_MIN + DAY_MIN):
                answered.clear()
                site.pass_minute()
                await until(lambda: answered)
                totals.append(carried(wire))
            await asyncio.sleep(3)  # For the trainer's last answers.
            totals[-1] = carried(wire)
            assert wire.connections == connections and not site.mailbox.trouble
    return np.diff(totals[JOINING_MIN - 1 :], axis=0)


async def _readings(rooms, kafka, wire, compression):
    """Bytes up and down for the same day's readings and labels, as compact JSON in one request a minute."""
    options = {"compression_type": compression, "max_batch_size": clients.BATCH_BYTES} | login_options(kafka)
    async with AIOKafkaProducer(bootstrap_servers=kafka.bootstrap, **options) as producer:

        async def send_minute(minute):
            sent = []
            for room in rooms:
                stamp = {"room": room.name, "time": to_iso(minute)}
                records = [
                    (topics.READINGS, {"node": node.name, "values": values})
                    for node in room.nodes
                    if (values := values_at(node, minute))
                ]
                records += [(topics.LABELS, label)] if (label := values_at(room.labels, minute)) else []
                for topic, record in records:
                    value = json.dumps(stamp | record, separators=(",", ":")).encode()
                    sent.append(await producer.send(topic, value, key=room.name.encode()))
            await asyncio.gather(*sent)

        await send_minute(MONDAY)
        before = carried(wire)
        for minute in range(DAY_MIN):
            await send_minute(MONDAY + JOINING_MIN + minute)
        return carried(wire) - before


def _really_idle(folder, mosquitto, login, wire):
    """Bytes up in a spell. The least counts, as the list of rooms or the lesson falls in some."""
    (port,), kafka = free_ports(0), login(SITES[1], tls_cert_file=folder / f"{SITES[1]}.pem")
    command = [*CORRFL, "run", "--sensors", "office=office/air", "--mqtt", mosquitto.address]
    command += ["--state", str(folder / "idle"), "--http-port", str(port), "--site", SITES[1]]
    command += ["--upstream", kafka.bootstrap, *flags(kafka, but=["bootstrap"])]
    (site := Child("site", command, folder / "idle.log")).start()
    try:
        url = f"http://127.0.0.1:{port}/metrics"
        wait_for(lambda: metric(url, "corrfl_site_trouble", kind="upstream") == 0, "the link", 180, 1)
        totals = []
        for wait_s in (5, *[60 * SPELL_MIN] * SPELLS):
            time.sleep(wait_s)
            totals.append(wire.up_bytes)
    finally:
        stop([site], 0)
    return np.diff(totals).min()


def measure():
    with (
        tempfile.TemporaryDirectory() as name,
        Mosquitto(folder := Path(name)) as mosquitto,
        Wire() as wire,
        Wire() as idle_wire,
        secured_cluster(folder, SITES[1:], SITES, wire=idle_wire, sasl_wire=wire) as (cluster, login),
        ThreadPoolExecutor(1) as beside,
    ):
        for site in SITES:
            asyncio.run(clients.prepare_site(cluster.kafka, site))
        trainer = cluster.start("trainer", "trainer")
        idle = beside.submit(_really_idle, folder, mosquitto, login, idle_wire)
        rooms, secret = simulate_rooms(DAYS_BEFORE + 2, ROOMS), {"sasl_password_file": folder / "password"}
        learned, days = learned_before(rooms), []
        cluster.ready()
        for sends_weights in (True, False):
            site = SteppedSite(folder / f"state-{sends_weights}", rooms, SITES[0], learned, sends_weights)
            days.append(asyncio.run(_day(site, login(SITES[0], **secret), wire)))
            assert site.outlooks >= ROOMS * DAY_MIN and not messages(cluster.kafka, topics.DEAD_LETTERS)
        assert site.stand.folder.read_lesson().fits
        stop([trainer], 0)
        timed = asyncio.run(timed_bytes(site, login(SITES[0], **secret), wire))
        # The check's spell is too short to hold the hourly requests for metadata.
        polls = asyncio.run(timed_bytes(site, login(SITES[0], **secret), wire, ["POLL_MS"]))
        plain, zipped = (
            asyncio.run(_readings(rooms, login("bridge", **secret), wire, compression)) / 1000
            for compression in (None, "gzip")
        )
        idle_bytes = idle.result()

    weights_kb, default_kb = ((day.sum(axis=0) + DAY_MIN * timed) / 1000 for day in days)
    minutes, (up_kb, down_kb) = days[1], default_kb
    beat, unit, gzipped = np.median(minutes[:, 0]), "kB a day", "their readings, with gzip"
    title, quiet = f"A site of {ROOMS} simulated rooms sends", SPELL_MIN * beat + polls[0] * POLL_S / 60
    agrees = abs(quiet / idle_bytes - 1) < 0.05
    return [
        row(title, up_kb, unit, gzipped, zipped[0], "0.1", up_kb <= zipped[0] / 10),
        row("… against a producer without gzip", up_kb, unit, "their readings", plain[0]),
        row("  lists and the lesson", (minutes[:, 0].sum() - DAY_MIN * beat) / 1000, unit),
        row("  heartbeats", DAY_MIN * beat / 1000, unit),
        row("  fetch and metadata requests", DAY_MIN * timed[0] / 1000, unit),
        row("It receives", down_kb, unit, "the producer's acknowledgements", zipped[1]),
        row("With --upstream-weights it sends", weights_kb[0], unit, gzipped, zipped[0]),
        row("  and receives", weights_kb[1], unit, "the producer's acknowledgements", zipped[1]),
        row(
            f"{SPELL_MIN} quiet minutes", quiet, "bytes", "on the real clock", idle_bytes, "within 5%", agrees
        ),
    ]
