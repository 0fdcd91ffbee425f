"""A system that starts from `backtest --save-state`, against one that starts cold."""

from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy

from corrfl_producers.replay import roster_of
from corrfl_schemas.control import OutageOrder
from corrfl_schemas.errors import InputError
from corrfl_schemas.weights import Kind, WeightsRecord
from corrfl_stream.cli.roles import Start
from corrfl_stream.learning.forecast import scaling
from corrfl_stream.offline.backtest import Backtest
from corrfl_stream.roles.saving import restore, save
from corrfl_stream.roles.warm_start import SavedState
from corrfl_stream.settings.learning import Learning
from testbed.simulated_room import DAY, between, whole_room

HISTORY_MIN = 7 * DAY


@pytest.fixture(scope="module")
def state_file(tmp_path_factory):
    run = Backtest([between(whole_room(), 0, HISTORY_MIN)], keep_forecasts=False).run()
    SavedState.of(run.worker, run.trainer).write(path := tmp_path_factory.mktemp("warm") / "office.state")
    return path


@pytest.fixture(scope="module")
def saved(state_file):
    return SavedState.read(state_file)


def as_it_is_live(room):
    """Other node names, and one more group, which takes the name m1 and moves all the others on."""
    nodes = [replace(node, name=f"mqtt-{node.name}") for node in room.nodes]
    extra = replace(nodes[0], name="wide", channels=tuple("abcde"), values=np.tile(nodes[0].values[:, :1], 5))
    return replace(room, nodes=(*nodes, extra))


def system(room, saved=None, orders=()):
    run = Backtest([room], orders=orders, keep_forecasts=False)
    if saved:
        saved.warm(run.worker)
        saved.warm(run.trainer)
    return run


def enrol(role, room, revision=1):
    role.step([roster_of(room, None).model_copy(update={"revision": revision})], 0, False)


def test_a_warm_system_forecasts_its_first_hour_better_than_a_cold_one_under_other_names(saved):
    errors = {"warm": [], "cold": []}
    for start in range(HISTORY_MIN, 11 * DAY - 65, 170):
        room = as_it_is_live(between(whole_room(), start, start + 65))
        if all(len(node.minutes) for node in room.nodes):
            for name, state in (("warm", saved), ("cold", None)):
                live = system(room, state).run().live.set_index("group")
                errors[name].append(live.loc[["m2", "m3", "m4"], ["mae", "last_value"]])
    warm, cold = map(sum, errors.values())
    assert (warm["mae"] < 0.97 * cold["mae"]).all()
    assert (warm["mae"] < warm["last_value"]).all()


def test_a_warm_trainer_rebuilds_in_its_first_hours_where_a_cold_one_is_still_warming_up(saved):
    room = as_it_is_live(between(whole_room(), HISTORY_MIN, HISTORY_MIN + 12 * 60))
    orders = [OutageOrder(room=room.name, group="m4", start=room.start + 20, end=room.end)]

    def different_models(state):
        heard = []
        system(room, state, orders).run(listen=heard.append)
        rebuilt = [m for m in heard if isinstance(m, WeightsRecord) and m.kind is Kind.REBUILT]
        return sum(m.packed.is_change and m.packed.numbers().any() for m in rebuilt)

    assert different_models(None) == 0
    assert different_models(saved) > 8


def test_a_known_node_gets_its_own_model_and_an_unknown_one_its_groups(saved):
    room = whole_room()
    known, unknown = room.groups["m1"][:2]
    live = replace(room, nodes=(known, replace(unknown, name="new")))
    enrol(worker := system(live, saved).worker, live)
    learners = worker.rooms[room.name].groups["m1"].cohort.learners
    seed = saved.learned("worker")[room.name].groups[0]
    assert np.array_equal(learners[known.name].weights, seed.learners[known.name].weights)
    assert np.array_equal(learners[known.name].features.moments, seed.learners[known.name].features.moments)
    kin = seed.learners.values()
    assert np.allclose(learners["new"].weights, np.mean([x.weights for x in kin], axis=0), atol=1e-6)
    means = np.mean([x.features.moments[scaling.MEAN] for x in kin], axis=0)
    assert np.allclose(learners["new"].features.moments[scaling.MEAN], means)


def test_a_group_that_speaks_only_later_is_warm_too(saved):
    room = whole_room()
    run = system(room, saved)
    first = replace(room, nodes=room.groups["m3"])
    later = roster_of(first, None)
    groups = later.groups | {"m2": roster_of(room, None).groups["m1"]}
    for role in (run.worker, run.trainer):
        enrol(role, first)
        role.step([later.model_copy(update={"groups": groups, "revision": 2})], 0, False)
    assert all(x.batches > 1000 for x in run.worker.rooms[room.name].groups["m2"].cohort.learners.values())
    trainer_room = run.trainer.rooms[room.name]
    for name, member in trainer_room.groups.items():
        assert trainer_room.rebuilding.progress[name].view.columns == member.columns
        assert len(trainer_room.rebuilding.corrfl.model().encoders[name]) == len(member.columns) + 1


def test_roles_that_start_from_one_file_do_not_change_each_others_start(saved):
    room = between(whole_room(), HISTORY_MIN, HISTORY_MIN + DAY)
    orders = [OutageOrder(room=room.name, group="m3", start=room.start + 300, end=room.end)]
    first, second = (system(room, saved, orders).run().summary["rooms"] for _ in range(2))
    assert first == second


def test_a_checkpoint_wins_over_the_file(saved):
    room = between(whole_room(), HISTORY_MIN, HISTORY_MIN + 120)
    cold, warm = system(room).run(), system(room, saved)
    for before, after in ((cold.worker, warm.worker), (cold.trainer, warm.trainer)):
        restore(after, save(before))
        enrol(after, room, revision=2)
    assert all(x.batches < 20 for x in warm.worker.rooms[room.name].groups["m1"].cohort.learners.values())
    assert warm.trainer.rooms[room.name].rebuilding.observed_min <= 120


def test_a_group_that_the_file_lacks_is_said_to_start_cold(saved, caplog):
    room = as_it_is_live(whole_room())
    enrol(system(room, saved).worker, room)
    assert [record.getMessage().split(":")[1] for record in caplog.records] == [
        " m1 (a, b, c, d, e) starts cold"
    ]


def test_a_file_made_with_other_settings_is_refused_by_the_flags_name(state_file):
    with pytest.raises(InputError, match="--horizon 30 does not fit"):
        Start(warm_start=state_file).saved(Learning(horizon=30))


def test_a_missing_damaged_or_newer_file_is_refused(state_file, tmp_path):
    (tmp_path / "cut").write_bytes(state_file.read_bytes()[:-100])
    safetensors.numpy.save_file({}, tmp_path / "newer", {"format": "corrfl-state", "version": "99"})
    for name, cause in {"missing": "Cannot read", "cut": "damaged", "newer": "has format 99"}.items():
        with pytest.raises(InputError, match=cause):
            SavedState.read(tmp_path / name)
