"""Groups that leave a room for good."""

import pickle

import numpy as np
import pytest

from tests.learning.groups import COLUMNS, SHARED, Groups

both_presets = pytest.mark.parametrize("preset", ["default", "paper"])


def retire(groups, name):
    del groups.layers[name]
    groups.room.forget(name)


def join(groups, name, like):
    groups.columns[name], groups.layers[name] = COLUMNS[like], Groups().layers[like]


@both_presets
@pytest.mark.parametrize("state", ["up", "missing", "returning"])
def test_nothing_of_a_retired_group_is_kept(preset, state):
    groups = Groups(COLUMNS | {"retiree": (*SHARED, *"abcdefg")}, preset=preset).run(30)
    groups.outage(2, "m1")
    if state != "up":
        groups.outage(2, "retiree", "m1")
    if state == "returning":
        groups.room.end("retiree")
    assert b"retiree" in pickle.dumps(groups.room)
    retire(groups, "retiree")
    assert b"retiree" not in pickle.dumps(groups.room)
    assert np.isfinite(groups.outage(2, "m1").published).all()


@both_presets
def test_corrfl_trains_on_at_once_with_what_it_knew_of_the_rest(preset):
    groups = Groups(preset=preset).run(40)
    before, autoencoder = groups.room.corrfl.model(), groups.room.corrfl.autoencoder
    retire(groups, "m3")
    after, steps = groups.room.corrfl.model(), autoencoder.steps
    for name in ("m1", "m2"):
        assert after.encoders[name] == pytest.approx(before.encoders[name], abs=1e-6)
        assert after.decoders[name] == pytest.approx(before.decoders[name], abs=1e-6)
    assert list(groups.run(1).room.status().correlations) == ["m1-m2"] and autoencoder.steps == steps + 1


@both_presets
@pytest.mark.parametrize("leaving", [["m1", "m3"], ["m1", "m2", "m3"]])
def test_a_room_left_with_fewer_than_two_groups_learns_again_when_more_come(preset, leaving):
    groups = Groups(preset=preset).run(10)
    for name in leaving:
        retire(groups, name)
    assert groups.run(5).room.status().losses == {}
    groups.room = groups.restored()
    join(groups, "m4", "m1")
    join(groups, "m5", "m3")
    assert "m4-m5" in groups.run(15).room.status().correlations
    rebuilt = groups.outage(5, "m5")
    assert not np.array_equal(rebuilt.candidates["corrfl"], rebuilt.candidates["frozen"])


@both_presets
def test_a_rooms_state_keeps_its_size_when_groups_are_replaced_a_hundred_times(preset):
    groups, sizes = Groups(preset=preset).run(5), []
    for number in range(100):
        oldest = next(iter(groups.layers))
        groups.outage(1, oldest)
        retire(groups, oldest)
        join(groups, f"g{number:03}", f"m{number % 3 + 1}")
        groups.run(3)
        if number in (9, 99):
            sizes.append(len(groups.saved()))
    assert sizes[1] < 1.02 * sizes[0]
