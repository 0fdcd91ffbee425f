import numpy as np
import pytest

from corrfl_producers.simulator import simulate_rooms
from corrfl_stream.learning.fedavg import fedavg, implausible
from corrfl_stream.learning.forecast.learner import NodeLearner
from corrfl_stream.learning.recipe import Recipe


@pytest.fixture(scope="module", params=["default", "paper"])
def honest(request):
    """A node's weights at every dispatch of 60 simulated days."""
    recipe, room = Recipe(request.param), simulate_rooms(days=60)[0]
    node = room.groups["m1"][0]
    values, labels = (np.full((room.end - room.start, len(s.channels)), np.nan) for s in (node, room.labels))
    values[node.minutes - room.start], labels[room.labels.minutes - room.start] = (
        node.values,
        room.labels.values,
    )
    learner = NodeLearner.start(recipe, node.channels)
    history = [learner.weights]
    for at in range(0, len(labels), recipe.step_min):
        learner.advance(at, values[at : at + recipe.step_min], labels[at : at + recipe.step_min, 0])
        history.append(learner.weights)
    return recipe, history


def test_fedavg_is_the_element_wise_mean():
    mean = fedavg([np.float32([1, 2]), np.float32([2, 4]), np.float32([6, 0])])
    assert mean.tolist() == [3, 2] and mean.dtype == np.float32


def test_honest_learning_is_never_refused(honest):
    recipe, history = honest
    for steps in (1, 100):
        assert not any(
            implausible(recipe, b, a, steps) for a, b in zip(history, history[steps:], strict=False)
        )
    assert not implausible(recipe, history[-1], None, 0)


def test_a_new_node_may_take_up_the_fedavg_of_an_old_group(honest):
    recipe, history = honest
    assert not implausible(recipe, history[-1], history[0], 1)


@pytest.mark.parametrize("steps", [1, 5000])
@pytest.mark.parametrize("factor", [10, 1e30, np.inf, np.nan])
def test_exploded_weights_are_refused_however_long_they_wait(honest, factor, steps):
    recipe, history = honest
    assert implausible(recipe, history[-1] * np.float32(factor), history[-1], steps)


def test_one_exploded_weight_is_enough(honest):
    recipe, history = honest
    weights = history[-1].copy()
    weights[5] = 1000
    assert "exploded" in implausible(recipe, weights, None, 0)


def test_weights_that_explode_a_little_at_every_step_are_refused_in_the_end(honest):
    recipe, history = honest
    assert implausible(recipe, history[-1] * 101, history[-1] * 100, 1)
