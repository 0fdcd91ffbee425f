"""What every rebuilder must do. Add your own to `MAKERS` to hold it to the same."""

import numpy as np
import pytest

from corrfl_stream.learning.paper.corrfl import PaperCorrFL
from corrfl_stream.learning.rebuild.autoencoder import learn
from corrfl_stream.learning.rebuild.corrfl import CorrFL
from corrfl_stream.learning.rebuild.peer_delta import PeerDelta
from corrfl_stream.learning.rebuild.units import matched
from corrfl_stream.learning.rebuilder import Observation, Outage, View
from corrfl_stream.learning.recipe import Recipe
from corrfl_stream.roles import snapshot
from tests.learning.groups import Groups

MAKERS = {"corrfl": CorrFL.start, "paper": PaperCorrFL.start, "peer_delta": lambda _: PeerDelta()}


@pytest.fixture(params=MAKERS)
def rebuilder(request):
    return MAKERS[request.param](Recipe())


def wander(groups, steps=1):
    """Views and changes that raise if anything writes to them."""
    before = {name: groups.weights(name) for name in groups.layers}
    views = [groups.wander() for _ in range(steps)][-1]
    changes = {name: view.weights - before[name] for name, view in views.items()}
    for name in views:
        views[name].weights.flags.writeable = changes[name].flags.writeable = False
    return views, changes


def teach(rebuilders, groups, steps):
    for _ in range(steps):
        observation = Observation(groups.step, *wander(groups))
        for rebuilder in rebuilders:
            rebuilder.observe(observation)
            if hasattr(rebuilder, "lesson") and (lesson := rebuilder.lesson()):
                learn([lesson])


def outage_of(groups, group, peers):
    frozen = wander(groups)[0][group]
    views, changes = wander(groups, steps=10)
    return Outage(group, frozen, {p: views[p] for p in peers}, {p: changes[p] for p in peers})


@pytest.mark.parametrize("steps", [0, 1, 20])
@pytest.mark.parametrize(("group", "peers"), [("m3", ["m1", "m2"]), ("m2", ["m1", "m3"]), ("m1", ["m2"])])
def test_a_rebuilt_model_is_finite_and_shaped_like_the_frozen_one(rebuilder, steps, group, peers):
    groups = Groups()
    teach([rebuilder], groups, steps)
    outage = outage_of(groups, group, peers)
    weights = rebuilder.rebuild(outage)
    assert (weights.shape, weights.dtype) == (outage.frozen.weights.shape, np.float32)
    assert np.isfinite(weights).all()


def test_with_no_peer_the_frozen_weights_come_back(rebuilder):
    groups = Groups()
    teach([rebuilder], groups, 20)
    outage = outage_of(groups, "m3", [])
    assert np.array_equal(rebuilder.rebuild(outage), outage.frozen.weights)


def test_saving_and_restoring_changes_nothing_then_or_later(rebuilder):
    groups = Groups()
    teach([rebuilder], groups, 20)
    restored = snapshot.restore(type(rebuilder), snapshot.save(rebuilder))
    teach([rebuilder, restored], groups, 5)
    outage = outage_of(groups, "m3", ["m1", "m2"])
    assert np.array_equal(restored.rebuild(outage), rebuilder.rebuild(outage))
    assert not np.array_equal(rebuilder.rebuild(outage), outage.frozen.weights)


def test_peer_delta_averages_each_row_over_the_peers_that_have_it():
    def rows(*values):
        return np.repeat(np.float32(values), 16)

    peers = {"m1": View(("a", "b"), rows(0, 0, 0)), "m2": View(("x", "a"), rows(0, 0, 0))}
    changes = {"m1": rows(1, 5, 2), "m2": rows(100, 3, 4)}
    outage = Outage("m3", View(("b", "own", "a"), rows(10, 20, 30, 40)), peers, changes)
    assert np.array_equal(PeerDelta().rebuild(outage), rows(15, 20, 32, 43))


def test_a_peers_change_finds_its_unit_when_the_units_have_changed_places():
    random = np.random.default_rng(0)
    layers, change = random.normal(size=(2, 31, 16)).astype(np.float32)
    columns, places = tuple(map(str, range(30))), random.permutation(16)
    peer, own = View(columns, layers[:, places].ravel()), View(columns, layers.ravel())
    assert matched(change[:, places].ravel(), peer, own) == pytest.approx(change.ravel(), abs=0.01)
