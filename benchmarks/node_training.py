"""Node training on one core: the numba kernel against eager PyTorch, with River's linear model for reference.

All three forecast each sample and then learn from it. The kernel starts from raw readings, and the baselines
are handed their inputs ready made. A worker calls it a dispatch step at a time in a replay, and a minute at a
time in a building, where a forecast cannot wait for its batch.
"""

import time

import numpy as np
import torch
from river import linear_model

from benchmarks.rows import row
from corrfl_producers.simulator import simulate_rooms
from corrfl_stream.learning.forecast.default import HUBER_DELTA
from corrfl_stream.learning.forecast.features import columns, valid_labels
from corrfl_stream.learning.forecast.learner import NodeLearner, warm_up
from corrfl_stream.learning.recipe import BATCH, UNITS, Recipe

RECIPE = Recipe()
ROUNDS = 5
BASELINE_SAMPLES = 8000


def by_minute(series, room):
    values = np.full((room.end - room.start, len(series.channels)), np.nan)
    values[series.minutes - room.start] = series.values
    return values


def kernel_rate(channels, values, labels, call_min):
    learner = NodeLearner.start(RECIPE, channels)
    began = time.process_time()
    for at in range(0, len(labels), call_min):
        learner.advance(at, values[at : at + call_min], labels[at : at + call_min])
    return learner.batches * BATCH / (time.process_time() - began)


def torch_rate(inputs, targets, each_minute):
    """The pass that trains on a batch also forecasts it, unless `each_minute` needs a forecast of its own."""
    network = torch.nn.Sequential(
        torch.nn.Linear(inputs.shape[1], UNITS, bias=False),
        torch.nn.ReLU(),
        torch.nn.Linear(UNITS, 1, bias=False),
    )
    optimiser = torch.optim.Adam(network.parameters(), lr=1e-3, betas=(0.0, 0.999))
    batches = zip(torch.tensor(inputs).split(BATCH), torch.tensor(targets).split(BATCH), strict=True)
    began = time.process_time()
    for x, y in batches:
        if each_minute:
            with torch.no_grad():
                for sample in x:
                    network(sample)
        optimiser.zero_grad()
        torch.nn.functional.huber_loss(network(x)[:, 0], y, delta=HUBER_DELTA).backward()
        optimiser.step()
    return len(targets) / (time.process_time() - began)


def river_rate(inputs, targets):
    model = linear_model.LinearRegression()
    samples = [(dict(enumerate(x)), y) for x, y in zip(inputs.tolist(), targets.tolist(), strict=True)]
    began = time.process_time()
    for x, y in samples:
        model.predict_one(x)
        model.learn_one(x, y)
    return len(targets) / (time.process_time() - began)


def measure() -> list[dict]:
    torch.set_num_threads(1)
    warm_up()
    room = simulate_rooms(days=60)[0]
    node = room.groups["m3"][0]
    values, labels = by_minute(node, room), valid_labels(RECIPE, by_minute(room.labels, room)[:, 0])
    rng = np.random.default_rng(0)
    inputs = rng.standard_normal((BASELINE_SAMPLES, len(columns(RECIPE, node.channels))), np.float32)
    targets = rng.standard_normal(BASELINE_SAMPLES, np.float32)
    few = slice(BASELINE_SAMPLES)
    rounds = [
        (
            kernel_rate(node.channels, values, labels, RECIPE.step_min),
            kernel_rate(node.channels, values[few], labels[few], 1),
            torch_rate(inputs, targets, each_minute=False),
            torch_rate(inputs, targets, each_minute=True),
            river_rate(inputs, targets),
        )
        for _ in range(ROUNDS)
    ]
    replayed, live, eager, eager_live, river = np.max(rounds, axis=0).tolist()
    in_replay = f"Node training, one core, calls of {RECIPE.step_min} minutes", replayed, "samples/s"
    in_building = "Node training, one core, calls of one minute", live, "samples/s"
    return [
        row(*in_replay, "eager PyTorch, same network and batch", eager, "40×", replayed / eager >= 40),
        row(*in_replay, "River's linear model", river),
        row(*in_building, "eager PyTorch, same network and batch", eager),
        row(*in_building, "eager PyTorch, forecasting each minute", eager_live),
        row(*in_building, "River's linear model", river),
    ]
