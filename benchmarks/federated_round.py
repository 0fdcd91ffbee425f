"""A federated round of 20 simulated rooms in four sites, against Flower with the same nodes and minutes.

A round is the 40 minutes from one dispatch to the next. Ours is four sites with --upstream-weights, each on
a Mosquitto, with a broker and `corrfl trainer`. Both sides use TLS, and neither's start is counted. Rounds
run back to back, and then the processes are watched as they wait, which gives a round at a building's pace.
"""

import asyncio
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.flower import Flower
from benchmarks.flower_app.corrfl_flower.task import SITES
from benchmarks.joined import (
    DAYS_BEFORE,
    MONDAY,
    STEP_MIN,
    SteppedSite,
    learned_before,
    said,
    sensors_of,
    timed_bytes,
)
from benchmarks.meters import Meters
from benchmarks.rows import row
from corrfl_producers.simulator import simulate_rooms
from corrfl_schemas import topics
from corrfl_schemas.fields import to_iso
from corrfl_schemas.scores import TrainerReport
from corrfl_schemas.upstream import central_name
from corrfl_stream.demo.processes import stop
from corrfl_stream.roles.warm_start import SavedState
from corrfl_stream.services.kafka import clients
from corrfl_stream.settings.section import flags
from testbed.mosquitto import Mosquitto, Peer
from testbed.secured import secured_cluster
from testbed.site_process import Running
from testbed.stack import messages, metric, wait_for
from testbed.wire import Wire

ROOMS, ROUNDS = 20, 2
NAMES = [f"site{number}" for number in range(SITES)]
LATE_MIN = 5
"""Rounds are counted from this long after a dispatch, when all of it has been sent."""
SETTLE_S = 2


class _Site:
    def __init__(self, stack, folder, rooms, kafka, saved):
        folder.mkdir()
        self.rooms, broker = rooms, stack.enter_context(Mosquitto(folder))
        self.peer = stack.enter_context(Peer(broker, "corrfl/+/outlook"))
        settings = ["--sensors", sensors_of(rooms), "--warm-start", saved, "--upstream", kafka.bootstrap]
        settings += ["--upstream-weights", *flags(kafka, but=["bootstrap"])]
        self.running = stack.enter_context(Running(folder, broker, MONDAY, *settings))

    def is_linked(self):
        return metric(self.running.urls["metrics_url"], "corrfl_site_trouble", kind="upstream") == 0

    def has_answered(self):
        stamp = to_iso(self.running.minute - 1).encode()
        return sum(stamp in message.payload for message in self.peer.heard[-len(self.rooms) :]) == len(
            self.rooms
        )


def _live(sites, minutes):
    for _ in range(minutes):
        for site in sites:
            site.running.pass_minute(site.peer, said(site.rooms, site.running.minute))
        wait_for(lambda: all(site.has_answered() for site in sites), "every room's outlook", every_s=0.01)
    time.sleep(SETTLE_S)


def _save_learned(folder, rooms_by_site):
    """The files that the sites and the trainer start from."""
    saved = learned_before([room for rooms in rooms_by_site for room in rooms])
    central = {
        central_name(room.name, name): saved.parts["trainer"][room.name]
        for name, rooms in zip(NAMES, rooms_by_site, strict=True)
        for room in rooms
    }
    saved.write(own := folder / "sites.safetensors")
    SavedState(saved.recipe, {"trainer": central}).write(trainers := folder / "trainer.safetensors")
    return own, trainers


def _ours(folder, rooms_by_site):

    sites_file, trainer_file = _save_learned(folder, rooms_by_site)
    with Wire() as wire, secured_cluster(folder, NAMES[:1], NAMES, sasl_wire=wire) as (cluster, login):
        logins = [login(name, sasl_password_file=folder / "password") for name in NAMES]
        for name in NAMES:
            asyncio.run(clients.prepare_site(cluster.kafka, name))
        trainer = cluster.start("trainer", "trainer", "--warm-start", trainer_file)
        with ExitStack() as stack:
            sites = [
                _Site(stack, folder / name, rooms, kafka, sites_file)
                for name, rooms, kafka in zip(NAMES, rooms_by_site, logins, strict=True)
            ]
            cluster.ready()
            wait_for(lambda: all(site.is_linked() for site in sites), "the links")
            _live(sites, STEP_MIN + LATE_MIN)
            meters = Meters([s.running.process.pid for s in sites], [cluster.broker.pid, trainer.pid], wire)
            with meters.rounds(ROUNDS):
                _live(sites, ROUNDS * STEP_MIN)
        _check_trained(cluster.kafka)
        stop([trainer], 0)
        # The wait between two requests for mail is longer than the meters watch.
        stepped = SteppedSite(folder / "stepped", rooms_by_site[0], NAMES[0])
        meters.idle_a_second[2:] = SITES * asyncio.run(timed_bytes(stepped, logins[0], wire)) / 60
    return meters


def _check_trained(kafka):
    reports = [m for m in messages(kafka, topics.SCORES) if isinstance(m, TrainerReport)]
    last = MONDAY + (ROUNDS + 1) * STEP_MIN
    assert len({r.room for r in reports if r.time >= last and r.losses and not r.warmup_left_min}) == ROOMS
    assert not messages(kafka, topics.DEAD_LETTERS)


def _rows(ours, theirs, baseline, has_reach):
    def compare(measure, unit, figure, share=0.25):
        own, other = figure(ours), figure(theirs)
        reach = (f"{share:g}", own <= share * other) if has_reach and share else ()
        return row(measure, own, unit, baseline, other, *reach)

    def paced(meters):
        return meters.paced(60 * STEP_MIN)

    return [
        compare(f"A round of {ROOMS} rooms, back to back", "CPU s", lambda m: m.each_round[:2].sum()),
        compare("  the sites' part", "CPU s", lambda m: m.each_round[0], None),
        compare("  bytes, both ways", "kB", lambda m: m.each_round[2:].sum() / 1000),
        compare(f"The same over {STEP_MIN} minutes", "CPU s", lambda m: paced(m)[:2].sum()),
        compare("  the sites' part", "CPU s", lambda m: paced(m)[0], None),
        compare("  bytes, both ways", "kB", lambda m: paced(m)[2:].sum() / 1000),
        compare("A site's peak memory", "MB", lambda m: m.site_mb, 1),
    ]


def measure():
    rooms = simulate_rooms(DAYS_BEFORE + 1, ROOMS)
    rooms_by_site = [rooms[site::SITES] for site in range(SITES)]
    with tempfile.TemporaryDirectory() as name:
        flower = Flower(Path(name, "flower"), rooms_by_site, ROUNDS)
        ours = _ours(Path(name), rooms_by_site)
        return [
            *_rows(ours, flower.deployed(), "Flower, deployed as documented", has_reach=True),
            *_rows(ours, flower.direct(), "Flower's deprecated start_client", has_reach=False),
        ]
