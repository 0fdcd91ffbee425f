import pytest

from corrfl_stream.federation.membership.sender import Sender
from corrfl_stream.roles.core.watermarks import Input
from corrfl_stream.services.kafka import clock
from tests.federation.simulation import simulate


@pytest.mark.parametrize("first", range(0, 200, 20))
def test_nothing_is_lost_doubled_or_falsely_missing_whatever_goes_wrong(first):
    failed = {seed: found for seed in range(first, first + 20) if (found := simulate(seed)[1])}
    assert not failed, "replay one with: python -m tests.federation.simulation SEED 1"


@pytest.mark.parametrize("seed", [6, 7])
def test_a_seed_replays_byte_for_byte(seed):
    assert simulate(seed)[0].log() == simulate(seed)[0].log()


def test_the_simulation_catches_a_trainer_that_counts_its_own_stall(monkeypatch):
    monkeypatch.setattr(clock, "LONGEST_TICK_S", 10**7)
    assert any("events unexpected" in problem for seed in range(0, 20, 2) for problem in simulate(seed)[1])


def test_the_simulation_catches_trust_in_a_heartbeat_whose_records_have_not_come(monkeypatch):
    promise = Input.promise
    monkeypatch.setattr(Input, "promise", lambda self, _, mark, now_s: promise(self, 0, mark, now_s))
    assert any("lost" in problem for seed in range(0, 20, 2) for problem in simulate(seed)[1])


def test_the_simulation_catches_an_interval_that_does_not_follow_its_sensor(monkeypatch):
    monkeypatch.setattr(Sender, "revised_interval_min", lambda _, listed_min: listed_min)
    assert any("forecasts missed" in problem for seed in range(1, 60, 2) for problem in simulate(seed)[1])
