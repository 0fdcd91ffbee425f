"""Flower as a baseline: its server and four sites on loopback, over TLS, with nothing sent anywhere else."""

import os
import pickle
import shutil
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil

from benchmarks.flower_app.corrfl_flower import task
from benchmarks.joined import MONDAY, STEP_MIN, values_at
from benchmarks.meters import Meters, family
from corrfl_stream.demo.processes import Child, free_ports, stop
from corrfl_stream.learning.forecast.learner import NodeLearner, start_weights
from corrfl_stream.learning.recipe import BATCH, Recipe
from testbed.secured import certificate
from testbed.stack import wait_for
from testbed.wire import Wire

APP = Path(__file__).with_name("flower_app")
SETTLE_S = 4
"""For the processes of a round to end."""
QUIET = {
    "FLWR_TELEMETRY_ENABLED": 0,
    "FLWR_DISABLE_UPDATE_CHECK": 1,
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": 1,
}


def _batches(room, node, rounds):
    """The very batches that our node makes of these minutes, and how many come before each round."""
    learner, batches, before = NodeLearner.start(Recipe(), node.channels), [], [0]
    start, weights = learner.weights, learner.weights.copy()
    for minute in range(MONDAY, MONDAY + rounds * STEP_MIN):
        values, label = values_at(node, minute), values_at(room.labels, minute).get("co2", np.nan)
        reading = [values.get(channel, np.nan) for channel in node.channels]
        learner.advance(minute, np.array([reading]), np.array([label]))
        if learner.batches > len(batches):
            batches.append(learner.samples[:BATCH, :-1].copy())
        if (minute + 1) % STEP_MIN == 0:
            before.append(len(batches))
    task.train_node(weights, np.zeros_like(weights), batches, 0)
    # Adam makes a whole step of a gradient that is only rounding, so a few weights may part.
    parted, moved = (np.median(abs(learner.weights - other)) for other in (weights, start))
    assert parted < moved / 10, "Flower's nodes must learn as ours do"
    return np.array(batches), before


class Flower:
    def __init__(self, folder, sites, rounds):
        """`sites` has each one's rooms. The first round is start-up, and comes before those counted."""
        self.folder, self.rounds = folder, rounds
        folder.mkdir()
        certificate(folder, "flower")
        for site, rooms in enumerate(sites):
            groups = [(room, nodes) for room in rooms for nodes in room.groups.values()]
            data = [[_batches(room, node, rounds + 1) for node in nodes] for room, nodes in groups]
            (folder / f"site{site}.pickle").write_bytes(pickle.dumps(data))
        starts = [start_weights(Recipe(), nodes[0].channels) for _, nodes in groups]
        np.save(folder / "start.npy", np.concatenate(starts))
        install = Path(__file__).parents[1] / "scripts" / "flower"
        self.programs = subprocess.check_output([install], text=True).strip()
        self.children = []

    def _command(self, home, *words):
        variables = QUIET | {
            "FLWR_HOME": self.folder / home,
            "PATH": f"{self.programs}:{os.environ['PATH']}",
            "PYTHONPATH": APP if words[0] == "python" else "",
            "ROUND_FOLDER": self.folder,
            "ROUND_COUNT": self.rounds + 1,
        }
        return ["env", *(f"{name}={value}" for name, value in variables.items()), *map(str, words)]

    def _start(self, name, *words):
        self.children.append(child := Child(name, self._command(name, *words), self.folder / f"{name}.log"))
        child.start()
        return child.pid

    def _wait_for(self, condition, what):
        def holds():
            for child in self.children:
                assert child.status is None, child.log.read_text()
            return condition()

        wait_for(holds, what, 240)

    @contextmanager
    def _serving(self, port, *words):
        """Yields the server's process id, and the wire through which the sites reach it."""
        try:
            with Wire(port) as wire:
                server = self._start("server", *words)
                self._wait_for(lambda: _listens(server, port), "Flower's server")
                yield server, wire
        finally:
            # Flower starts its helpers in sessions of their own.
            helpers = [p for child in self.children if child.status is None for p in family(child.pid)[1:]]
            stop(self.children, 0)
            for process in helpers:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            self.children.clear()
            for path in (*self.folder.glob("paused-*"), *self.folder.glob("trained-*")):
                path.unlink()

    def _measure(self, meters):
        first, last = (self.folder / f"paused-{number}" for number in (1, self.rounds + 1))
        self._wait_for(first.exists, "Flower's first round")
        time.sleep(SETTLE_S)
        with meters.rounds(self.rounds):
            first.unlink()
            self._wait_for(last.exists, "Flower's last round")
            time.sleep(SETTLE_S)
        # Flower goes on without a site that fails.
        assert len(list(self.folder.glob("trained-*"))) == task.SITES * (self.rounds + 1)
        return meters

    def deployed(self):
        """A SuperLink, a SuperNode for each site, and `flwr run`."""
        (port, *ports), authority = free_ports(*[0] * (1 + task.SITES)), self.folder / "flower.crt"
        link = ["flower-superlink", "--host", "127.0.0.1", "--port", port, "--ssl-ca-certfile", authority]
        link += ["--ssl-certfile", authority, "--ssl-keyfile", self.folder / "flower.key"]
        with self._serving(port, *link) as (server, wire):
            node = ["flower-supernode", "--superlink", f"127.0.0.1:{wire.port}", "--host", "127.0.0.1"]
            node += ["--root-certificates", authority]
            sites = [
                self._start(f"site{site}", *node, "--port", own, "--node-config", f"site={site}")
                for site, own in enumerate(ports)
            ]
            (self.folder / "user").mkdir()
            (self.folder / "user" / "config.toml").write_text(
                '[superlink]\ndefault = "here"\n[superlink.here]\n'
                f'address = "127.0.0.1:{port}"\nroot-certificates = "{authority}"\n'
            )
            run = self._command("user", "flwr", "run", shutil.copytree(APP, self.folder / "app"), "here")
            done = subprocess.run(run, capture_output=True, text=True)
            assert not done.returncode, done.stdout + done.stderr
            return self._measure(Meters(sites, [server], wire))

    def direct(self):
        """`start_server` and `start_client`."""
        (port,), program = free_ports(0), ("python", "-m", "corrfl_flower.direct")
        with self._serving(port, *program, f"127.0.0.1:{port}") as (server, wire):
            address = f"127.0.0.1:{wire.port}"
            sites = [self._start(f"site{site}", *program, address, site) for site in range(task.SITES)]
            return self._measure(Meters(sites, [server], wire))


def _listens(pid, port):
    return any(connection.laddr.port == port for connection in psutil.Process(pid).net_connections())
