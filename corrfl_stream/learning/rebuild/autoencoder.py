"""CorrFL's autoencoder: a linear encoder and decoder for each view, around one common latent.

A view is one group's part of a sample. Views are padded with zeros to one width; the padding meets only zero
weights and gets no gradient. In a training step the first axis of every tensor is the rooms, and no room's
numbers depend on another's.

The three losses are the paper's (Shaer and Shami, 2023, doi:10.1109/TNSM.2023.3278937), as we read it.
With n views, W all of them, Wᵢ the same with view i set to zeros, and Hᵢ the latent of Wᵢ:

    L1 = mean over views j    of MSE(wⱼ, decodeⱼ(latent(W)))
    L2 = mean over i and j    of MSE(wⱼ, decodeⱼ(Hᵢ))
    L3 = mean over pairs i, k of 1 − c(Hᵢ, Hₖ)

c is the Pearson correlation over the batch, averaged over latent dimensions. Training minimises L1 + L2 + L3.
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
from torch.nn.functional import layer_norm, mse_loss
from torch.optim.adam import adam

from corrfl_stream.arrays import Weights
from corrfl_stream.learning.rebuild.progress import without
from corrfl_stream.learning.rebuild.tensors import device, one_thread, to_device, to_host

LATENT = 32
LOSSES = ("l1", "l2", "l3")
MAX_CPU_STACK_VALUES = 2**18
"""The most decoded values in one stack of rooms on the CPU. More would not fit in the cache."""


@dataclass(frozen=True)
class Form:
    """The choices in which the presets' autoencoders differ."""

    rate: float
    """Adam's learning rate."""
    averaged: bool
    """Whether the latent is the mean of the views given, and not their sum."""
    losses: tuple[str, ...] = LOSSES
    """The losses that are trained on."""


@dataclass(eq=False)
class Layer:
    """One layer of every view's encoder or decoder, as (views, inputs, outputs), with Adam's state."""

    weights: Tensor
    momentum: Tensor
    variance: Tensor
    steps: Tensor


@dataclass(eq=False)
class StackReports:
    """One step's losses and correlations, a row for each room. The first read copies all from the device."""

    on_device: Tensor

    @cached_property
    def on_host(self) -> Weights:
        return to_host(self.on_device)


@dataclass(frozen=True)
class StepReport:
    """One room's row of a `StackReports`."""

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
        """Return each view's encoder as one matrix (size, 32), and its decoder as one of (32, size)."""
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
        """Split reports (steps, values) into losses by name, and correlations by pair, such as "m1-m2"."""
        matrix = reports.T[len(LOSSES) :].reshape(len(self.sizes), len(self.sizes), -1)
        pairs = {f"{a}-{b}": matrix[i, k] for (i, a), (k, b) in combinations(enumerate(self.sizes), 2)}
        return dict(zip(LOSSES, reports.T, strict=False)), pairs

    def last_step(self) -> tuple[dict[str, float], dict[str, float]]:
        """Return the last step's losses and correlations. Both are empty until these views are trained on."""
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
    """Every random number follows from the seed and a step or a name, so no generator has to be stored."""
    return np.random.default_rng([seed % 2**64, purpose])


@one_thread()
def learn(batches: Sequence[TrainingBatch]) -> None:
    """Take one Adam step for each room. Rooms of the same form and shape take it in one stack."""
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
    correlations = _correlations(latents[:, 1:])
    terms = _three_losses(_errors(views, decoded, sizes), correlations)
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


def _errors(views: Tensor, decoded: Tensor, sizes: Tensor) -> Tensor:
    """(rooms, n + 1): the mean over j of MSE(wⱼ, decodeⱼ(H)), where H is latent(W) and then each Hᵢ.

    views is (rooms, n, batch, width), decoded (rooms, n, n + 1, batch, width), and sizes (rooms, n).
    Past a view's own size, both hold zeros.
    """
    squares = mse_loss(decoded, views.unsqueeze(2).expand_as(decoded), reduction="none")
    _, n, batch, _ = views.shape
    return (squares.sum((3, 4)) / (n * batch * sizes.unsqueeze(2))).sum(1)


def _correlations(hidden: Tensor) -> Tensor:
    """(rooms, n, n): c(Hᵢ, Hₖ), from the latents Hᵢ as (rooms, n, batch, dimensions)."""
    _, _, batch, dimensions = hidden.shape
    # Each dimension is standardised over the batch, so the mean product of two is their correlation.
    standard = layer_norm(hidden.mT, [batch], eps=1e-9).flatten(2)
    return torch.bmm(standard, standard.mT) / (batch * dimensions)


def _three_losses(errors: Tensor, correlations: Tensor) -> Tensor:
    """(rooms, 3): L1, L2 and L3."""
    n = correlations.shape[1]
    l1, each_hidden = errors.split([1, n], 1)
    l2 = each_hidden.mean(1, keepdim=True)
    l3 = 1 - correlations.triu(1).flatten(1).sum(1, keepdim=True) / (n * (n - 1) / 2)
    return torch.cat([l1, l2, l3], 1)


def _joined(weights: list[Tensor]) -> Tensor:
    """Stack the rooms' weights, which for one room takes no copy."""
    return weights[0].detach() if len(weights) == 1 else torch.cat(weights)


@cache
def _mixing(n: int, averaged: bool, where: torch.device) -> Tensor:
    """(n + 1, n): each view's part in the latent of W, and of each Wᵢ."""
    given = torch.cat([torch.ones(1, n), 1 - torch.eye(n)])
    return (given / given.sum(1, keepdim=True) if averaged else given).to(where)


@cache
def _chosen(names: tuple[str, ...], where: torch.device) -> Tensor:
    return torch.tensor([float(name in names) for name in LOSSES], device=where)
