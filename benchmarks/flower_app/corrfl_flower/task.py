"""A site's round, and the pauses in which the benchmark reads its meters.

The training is that of the default forecaster, on samples that the benchmark has made ready.
"""

import os
import pickle
import time
from pathlib import Path

import numpy as np

SITES = 4
UNITS, HUBER_DELTA, BETA2, EPSILON = 16, 0.05, 0.999, 1e-8


def folder():
    return Path(os.environ["ROUND_FOLDER"])


def rounds():
    return int(os.environ["ROUND_COUNT"])


def start_weights():
    return np.load(folder() / "start.npy")


def pause(server_round, *_):
    """After the first round, which is start-up, and after the last."""
    if server_round in (1, rounds()):
        (paused := folder() / f"paused-{server_round}").touch()
        while paused.exists():
            time.sleep(1)


def train_node(weights, squares, batches, trained):
    """In place. `batches` is (n, 8, inputs + 1), and `trained` how many came before."""
    layers = weights.reshape(-1, UNITS)
    for count, batch in enumerate(batches, trained + 1):
        inputs, targets = batch[:, :-1], batch[:, -1]
        hidden = np.maximum(inputs @ layers[:-1], 0)
        slopes = np.clip(hidden @ layers[-1] - targets, -HUBER_DELTA, HUBER_DELTA) / len(batch)
        first = inputs.T @ (np.outer(slopes, layers[-1]) * (hidden > 0))
        gradient = np.concatenate([first.ravel(), slopes @ hidden])
        squares += (1 - BETA2) * (gradient * gradient - squares)
        rate = 5e-4 + 8e-3 / (1 + count / 100)
        weights -= rate * gradient / (np.sqrt(squares / (1 - BETA2**count)) + EPSILON)


def load(site):
    """For each node of each group, its batches and how many of them come before each round."""
    with (folder() / f"site{site}.pickle").open("rb") as file:
        return pickle.load(file)


def train_site(groups, server_round, weights, squares=None):
    """Each node trains from its group's weights. Returns the groups' means, Adam's moments, and the samples.

    The arrays are flat, as Flower pays for every array that it sends.
    """
    sizes = [nodes[0][0].shape[2] * UNITS for nodes in groups]
    if squares is None:
        squares = np.zeros(np.dot(sizes, list(map(len, groups))), np.float32)
    means, place, samples = [], 0, 0
    for nodes, start in zip(groups, np.split(weights, np.cumsum(sizes)[:-1]), strict=True):
        trained = np.tile(start, (len(nodes), 1))
        for own, (batches, before) in zip(trained, nodes, strict=True):
            first, last = before[server_round - 1 : server_round + 1]
            train_node(own, squares[place : place + len(own)], batches[first:last], first)
            place, samples = place + len(own), samples + (last - first) * batches.shape[1]
        means.append(trained.mean(axis=0))
    (folder() / f"trained-{server_round}-{os.getpid()}").touch()
    return np.concatenate(means), squares, samples
