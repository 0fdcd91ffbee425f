"""One group's nodes, training on their rows cycle by cycle."""

import time
from dataclasses import dataclass

import numpy as np

from corrfl_stream.arrays import Ints, Weights
from corrfl_stream.learning.fedavg import fedavg
from corrfl_stream.learning.forecast.learner import start_weights
from corrfl_stream.learning.paper import epochs
from corrfl_stream.learning.presets import forecaster_of
from corrfl_stream.learning.recipe import BATCH, Recipe
from corrfl_stream.offline.paper.split import NodeRows


@dataclass(eq=False)
class GroupInTraining:
    recipe: Recipe
    nodes: list[NodeRows]
    weights: Weights
    """The FedAvg, which every node takes up at the end of a cycle."""
    adams: Weights
    """(nodes, 2, weights)"""
    batches: int = 0
    node_cpu_s: float = 0.0
    """The mean over the nodes, as they would train side by side."""

    @classmethod
    def start(cls, recipe: Recipe, channels: tuple[str, ...], nodes: list[NodeRows]) -> "GroupInTraining":
        weights = start_weights(recipe, channels)
        group = cls(recipe, nodes, weights, np.zeros((len(nodes), 2, len(weights)), np.float32))
        # An empty cycle loads the kernel, which is not training time.
        group.train_cycle("training", np.arange(0))
        group.node_cpu_s = 0.0
        return group

    def train_cycle(self, part: str, order: Ints) -> Weights:
        """Train on these rows of one part of the split. Returns the FedAvg at each dispatch."""
        train = epochs.training(forecaster_of(self.recipe))
        mdf, batches = self.recipe.mdf, len(order) // BATCH
        sums = np.zeros(
            ((self.batches + batches) // mdf - self.batches // mdf, len(self.weights)), np.float32
        )
        trained = [self.weights.copy() for _ in self.nodes]
        began = time.process_time()
        for node, weights, adam in zip(self.nodes, trained, self.adams, strict=True):
            train(weights, adam, getattr(node, part)[order], self.batches, mdf, sums)
        self.node_cpu_s += (time.process_time() - began) / len(self.nodes)
        self.weights, self.batches = fedavg(trained), self.batches + batches
        return sums / np.float32(len(self.nodes))

    def mae_ppm(self, part: str, weights: Weights | None = None, rows: Ints | slice = slice(None)) -> float:
        """Of the group's own weights or of others, as the mean over its nodes."""
        weights, forecaster = self.weights if weights is None else weights, forecaster_of(self.recipe)
        return float(
            np.mean([epochs.mae_ppm(forecaster, weights, getattr(n, part)[rows]) for n in self.nodes])
        )
