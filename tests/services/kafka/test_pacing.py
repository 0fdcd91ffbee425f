"""How often the run loop looks for timeouts, reports and checkpoints."""

import pytest

from corrfl_producers.replay import roster_of
from corrfl_stream.federation.combiner.role import Combiner
from corrfl_stream.learning.recipe import Recipe
from corrfl_stream.reporting.current import LEAST_PATIENCE_S
from corrfl_stream.roles.core.timing import Timeouts
from corrfl_stream.services.kafka.feed import FRESH_S
from corrfl_stream.services.kafka.pacing import Pacing
from corrfl_stream.services.replay.steering import LIVE_S
from testbed.rooms import small_room

TICKS_S = [100 + tick / 8 for tick in range(8 * 60)]


def pacing_of(rooms, replay, timeout_s=None):
    roster = roster_of(small_room(96), speed=None)
    changes = {} if replay else {"replay": None}
    rosters = [roster.model_copy(update=changes | {"room": f"room{i}"}) for i in range(rooms)]
    pacing = Pacing(Combiner(Recipe(), Timeouts(timeout_s)))
    pacing.role.step(rosters, 0, caught_up=False)
    pacing.stepped(rosters, cost_s=0)
    return pacing


@pytest.mark.parametrize(
    ("rooms", "replay", "timeout_s", "sweeps"),
    [(1, True, None, 480), (1, False, 3, 480), (1, False, None, 60), (400, False, None, 30)],
)
def test_timeouts_are_looked_for_often_only_where_they_can_be_short(rooms, replay, timeout_s, sweeps):
    pacing = pacing_of(rooms, replay, timeout_s)
    assert sum(pacing.sweeps(now_s, has_batch=False) for now_s in TICKS_S) == sweeps


def test_only_an_idle_building_waits_long_for_records_and_still_counts_as_caught_up():
    building, replay, hurried = pacing_of(1, False), pacing_of(1, True), pacing_of(1, False, timeout_s=3)
    brief_ms = building.wait_ms(is_idle=False)
    assert replay.wait_ms(is_idle=True) == hurried.wait_ms(is_idle=True) == brief_ms
    assert brief_ms < building.wait_ms(is_idle=True) < 1000 * FRESH_S


def test_a_large_replay_reports_often_enough_to_be_shown_and_waited_for():
    pacing = pacing_of(400, replay=True)
    assert sum(map(pacing.reports, TICKS_S)) > 2 * 60 / LEAST_PATIENCE_S
    assert sum(pacing.position(now_s) is not None for now_s in TICKS_S) > 2 * 60 / LIVE_S


def test_a_new_room_needs_a_checkpoint_at_once_and_work_or_an_hour_only_wants_one():
    pacing = pacing_of(1, replay=False)
    assert pacing.needs_checkpoint
    pacing.checkpointed(100, cost_s=0.01)
    assert not pacing.needs_checkpoint and not pacing.wants_checkpoint(3600)
    assert pacing.wants_checkpoint(3701)
    pacing.stepped([], cost_s=2)
    assert pacing.wants_checkpoint(101) and not pacing.needs_checkpoint
