import sys
from pathlib import Path

import pytest

from corrfl_stream.load import load_rooms
from testbed.chaos import TIMEOUT, chaos, check, replicated_chaos
from testbed.stack import Cluster, wait_for


@pytest.mark.slow
def test_killing_every_service_and_the_broker_loses_and_doubles_nothing(tmp_path):
    assert chaos(tmp_path, kills=6, seed=0, broker_down_s=0) == []


@pytest.mark.slow
def test_killing_a_coordinator_and_a_leader_among_three_brokers_loses_and_doubles_nothing(tmp_path):
    assert replicated_chaos(tmp_path, kills=2, seed=0) == []


@pytest.mark.slow
def test_the_checker_fails_when_outputs_commit_before_the_journal(tmp_path, tiny_data, monkeypatch):
    monkeypatch.setenv("DIED_FILE", str(tmp_path / "died"))
    broken = [sys.executable, str(Path(__file__).with_name("broken_commit.py"))]
    with Cluster(tmp_path) as cluster:
        worker = cluster.start("worker", "worker", *TIMEOUT, program=broken)
        cluster.start("trainer", "trainer", *TIMEOUT)
        cluster.start("referee", "referee", tiny_data)
        cluster.start("replay", "replay", tiny_data, "--speed", "max")
        wait_for(lambda: worker.status, "the worker to die")
        worker.start()
        found, _, _ = check(cluster, load_rooms(tiny_data), [])
    assert any("forecasts doubled" in problem for problem in found)
