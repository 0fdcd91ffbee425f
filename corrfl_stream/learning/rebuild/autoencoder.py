"""CorrFL's autoencoder: a linear encoder and decoder for each view, around one common latent.

Views are padded with zeros to one width. Padding meets only zero weights and gets no gradient.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, reduce
from itertools import combinations
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from corrfl_stream.arrays import Weights
from corrfl_stream.learning.rebuild import losses
from corrfl_stream.learning.rebuild.by_group import without
from corrfl_stream.learning.rebuild.tensors import device, one_thread, to_device, to_host

LATENT = 32
LOSSES = ("l1", "l2", "l3")
MAX_CPU_STACK_VALUES = 2**18
"""Decoded values in one stack on the CPU. A larger stack falls out of the cache, and is slower."""


@dataclass(frozen=True)
class Form:
    rate: float
    averaged: bool
    """Whether the latent is the mean of the views given, and not their sum."""
    losses: tuple[str, ...] = LOSSES
    """Those that carry gradient."""


@dataclass(eq=False)
class Layer:
    """One layer of every view's encoder or decoder, as (views, inputs, outputs), with Adam's state."""

    weights: Tensor
    momentum: Tensor
    variance: Tensor
    steps: Tensor


@dataclass(eq=False)
class StackReports:
    """A row for each room of one step. They stay on the device until one is asked for, and then all come."""

    on_device: Tensor

    @cached_property
    def on_host(self) -> Weights:
        return to_host(self.on_device)


@dataclass(frozen=True)
class StepReport:
    stack: StackReports
    row: int

    def read(self) -> Weights:
        """The three losses, then the correlations."""
        values: Weights = self.stack.on_host[self.row]
        return values


@dataclass(eq=False)
class Autoencoder:
    form: Form
    sizes: dict[str, int] = field(default_factory=dict)
    """Each view's own width, in the order of the layers' first axis."""
    layers: list[Layer] = field(default_factory=list)
    """The encoders' layers, then the decoders'."""
    steps: int = 0
    report: StepReport | None = None

    @property
    def width(self) -> int:
        return max(self.sizes.values())

    @one_thread()
    def set_views(self, starts: Mapping[str, Sequence[Weights]]) -> None:
        """Hold just these views. A new one starts from the given layers; the rest keep what they learned."""
        places = {name: place for place, name in enumerate(self.sizes)}
        held = [to_host(torch.stack([old.weights, old.momentum, old.variance])) for old in self.layers]
        layers = []
        for depth, matrices in enumerate(zip(*starts.values(), strict=True)):
            state = np.zeros((3, len(starts), *np.max([m.shape for m in matrices], 0)), np.float32)
            for place, (name, matrix) in enumerate(zip(starts, matrices, strict=True)):
                inputs, outputs = matrix.shape
                if name in places:
                    state[:, place, :inputs, :outputs] = held[depth][:, places[name], :inputs, :outputs]
                else:
                    state[0, place, :inputs, :outputs] = matrix
            weights, momentum, variance = (to_device(part.copy()) for part in state)
            layers.append(Layer(weights, momentum, variance, weights.new_full((), self.steps)))
        self.sizes, self.layers = {name: len(start[0]) for name, start in starts.items()}, layers
        self.report = None

    def forget(self, view: str) -> None:
        """Drop a view, if it is held. The rest keep what they learned."""
        if view not in self.sizes:
            return
        starts = {}
        for name, size in self.sizes.items():
            shapes = [list(layer.weights.shape[1:]) for layer in self.layers]
            shapes[0][0] = shapes[-1][1] = size
            starts[name] = [np.zeros(shape, np.float32) for shape in shapes]
        self.set_views(without(starts, view))

    @one_thread()
    def matrices(self) -> tuple[dict[str, Weights], dict[str, Weights]]:
        """By view, on the host: the encoders as (size, 32) and the decoders as (32, size)."""
        if not self.layers:
            return {}, {}
        weights, half = [layer.weights for layer in self.layers], len(self.layers) // 2
        encoders, decoders = (to_host(reduce(torch.bmm, part)) for part in (weights[:half], weights[half:]))
        views = list(enumerate(self.sizes.items()))
        return (
            {name: encoders[place, :size].copy() for place, (name, size) in views},
            {name: decoders[place, :, :size].copy() for place, (name, size) in views},
        )

    def name_reports(self, reports: Weights) -> tuple[dict[str, Weights], dict[str, Weights]]:
        """Reports (steps, values) as the losses by name and the latent correlations by pair, as "m1-m2"."""
        matrix = reports.T[len(LOSSES) :].reshape(len(self.sizes), len(self.sizes), -1)
        pairs = {f"{a}-{b}": matrix[i, k] for (i, a), (k, b) in combinations(enumerate(self.sizes), 2)}
        return dict(zip(LOSSES, reports.T, strict=False)), pairs

    def last_step(self) -> tuple[dict[str, float], dict[str, float]]:
        """Its losses and correlations. Both are empty until these views have been trained on."""
        if self.report is None:
            return {}, {}
        terms, pairs = self.name_reports(self.report.read()[None])
        return {k: float(v[0]) for k, v in terms.items()}, {k: float(v[0]) for k, v in pairs.items()}


class TrainingBatch(NamedTuple):
    """One batch for one room's autoencoder."""

    autoencoder: Autoencoder
    views: Weights
    """(views, batch, width)"""


def seeded(seed: int, purpose: int) -> np.random.Generator:
    """All randomness follows from the seed and a step or a name, so none needs saving."""
    return np.random.default_rng([seed % 2**64, purpose])


@one_thread()
def learn(batches: Sequence[TrainingBatch]) -> None:
    """One Adam step for each room. Rooms of the same form and shape take it together."""
    stacks = defaultdict(list)
    for batch in batches:
        stacks[batch.autoencoder.form, batch.views.shape].append(batch)
    for stack in stacks.values():
        decoded_values = stack[0].views.size * (len(stack[0].views) + 1)
        rooms = max(1, MAX_CPU_STACK_VALUES // decoded_values) if device().type == "cpu" else len(stack)
        for first in range(0, len(stack), rooms):
            _step(stack[first : first + rooms])


def forward(form: Form, layers: Sequence[Tensor], views: Tensor) -> tuple[Tensor, Tensor]:
    """The latents of W and of each Wᵢ, (rooms, n + 1, batch, 32), and every view decoded from each.

    views is (rooms, n, batch, width), and a layer (rooms × n, inputs, outputs). The encoders are linear, so
    a view set to zeros adds nothing to the latent, and one pass gives all n + 1 latents.
    """
    rooms, n, batch, width = views.shape
    half = len(layers) // 2
    codes = reduce(torch.bmm, layers[:half], views.flatten(0, 1)).view(rooms, n, -1)
    latents = torch.bmm(_mixing(n, form.averaged, views.device).expand(rooms, -1, -1), codes)
    each_decoder = latents.unsqueeze(1).expand(-1, n, -1, -1).reshape(rooms * n, -1, LATENT)
    decoded = reduce(torch.bmm, layers[half:], each_decoder)
    return latents.view(rooms, n + 1, batch, LATENT), decoded.view(rooms, n, n + 1, batch, width)


def _step(stack: Sequence[TrainingBatch]) -> None:
    """Nothing in here reads a value back from the device."""
    rooms = [batch.autoencoder for batch in stack]
    form, by_depth = rooms[0].form, list(zip(*(room.layers for room in rooms), strict=True))
    views = to_device(np.stack([batch.views for batch in stack]))
    sizes = to_device(np.array([list(room.sizes.values()) for room in rooms], np.float32))
    stacked = [_joined([layer.weights for layer in layers]).requires_grad_() for layers in by_depth]

    latents, decoded = forward(form, stacked, views)
    correlations = losses.correlations(latents[:, 1:])
    terms = losses.three_losses(losses.errors(views, decoded, sizes), correlations)
    gradients = torch.autograd.grad((terms * _chosen(form.losses, views.device)).sum(), stacked)

    # Every layer counts its own steps, so rooms of any age share the one fused call, which works in place.
    every = [layer for layers in by_depth for layer in layers]
    adam(
        params=[layer.weights for layer in every],
        grads=[part for gradient in gradients for part in gradient.contiguous().chunk(len(rooms))],
        exp_avgs=[layer.momentum for layer in every],
        exp_avg_sqs=[layer.variance for layer in every],
        max_exp_avg_sqs=[],
        state_steps=[layer.steps for layer in every],
        fused=True,
        amsgrad=False,
        beta1=0.9,
        beta2=0.999,
        lr=form.rate,
        weight_decay=0.0,
        eps=1e-8,
        maximize=False,
    )
    reports = StackReports(torch.cat([terms.detach(), correlations.detach().flatten(1)], 1))
    for row, room in enumerate(rooms):
        room.steps, room.report = room.steps + 1, StepReport(reports, row)


def _joined(weights: list[Tensor]) -> Tensor:
    """One room needs no copy."""
    return weights[0].detach() if len(weights) == 1 else torch.cat(weights)


@cache
def _mixing(n: int, averaged: bool, where: torch.device) -> Tensor:
    """(n + 1, n): each view's part in the latent of W, and of each Wᵢ."""
    given = torch.cat([torch.ones(1, n), 1 - torch.eye(n)])
    return (given / given.sum(1, keepdim=True) if averaged else given).to(where)


@cache
def _chosen(names: tuple[str, ...], where: torch.device) -> Tensor:
    return torch.tensor([float(name in names) for name in LOSSES], device=where)
