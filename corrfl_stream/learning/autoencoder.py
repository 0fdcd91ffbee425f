"""CorrFL's autoencoder: a linear encoder and decoder for each view, around one common latent.

Views are padded with zeros to one width. Padding meets only zero weights and gets no gradient.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, reduce
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch.optim.adam import adam

from corrfl_stream.learning import losses
from corrfl_stream.learning.arrays import Weights
from corrfl_stream.learning.tensors import Tensor, device, to_device, to_host

LATENT = 32
LOSSES = ("l1", "l2", "l3")
MAX_CPU_STACK_VALUES = 2**19
"""Decoded values in one stack on the CPU. A larger stack falls out of the cache, and is slower."""


@dataclass(frozen=True)
class Form:
    hidden: tuple[int, ...]
    """Widths between a view and the latent."""
    rate: float
    averaged: bool
    """Whether the latent is the mean of the views given, and not their sum."""
    losses: tuple[str, ...] = LOSSES
    """Those that carry gradient."""


@dataclass(eq=False)
class Coder:
    """One view's encoder and decoder with their optimiser, each as one flat tensor of all the layers."""

    size: int
    parameters: Tensor
    momentum: Tensor
    variance: Tensor
    steps: Tensor


@dataclass(eq=False)
class Autoencoder:
    form: Form
    seed: int
    width: int = 0
    coders: dict[str, Coder] = field(default_factory=dict)
    steps: int = 0
    trained_views: tuple[str, ...] = ()
    report: Tensor | None = None
    """The last step's three losses, then its correlations. It stays on the device until asked for."""

    @property
    def shapes(self) -> tuple[tuple[int, int], ...]:
        return layer_shapes(self.width, self.form.hidden)

    def add_view(self, name: str, layers: Sequence[Weights]) -> None:
        """Start a view's coder from these layers. The others keep what they have learned."""
        size = len(layers[0])
        if size > self.width:
            for coder in self.coders.values():
                coder.parameters = self._widen(coder.parameters, self.width, size)
                coder.momentum = self._widen(coder.momentum, self.width, size)
                coder.variance = self._widen(coder.variance, self.width, size)
            self.width = size
        flat = np.concatenate([layer.ravel() for layer in layers], dtype=np.float32)
        start = self._widen(to_device(flat), size, self.width)
        moments = torch.zeros_like(start), torch.zeros_like(start)
        self.coders[name] = Coder(size, start, *moments, steps=start.new_zeros(()))

    def _widen(self, flat: torch.Tensor, old: int, new: int) -> torch.Tensor:
        first, *middle, last = _layers(flat, layer_shapes(old, self.form.hidden))
        pad = torch.nn.functional.pad
        layers = [pad(first, (0, 0, 0, new - old)), *middle, pad(last, (0, new - old))]
        return torch.cat([layer.flatten() for layer in layers])

    def matrices(self) -> tuple[dict[str, Weights], dict[str, Weights]]:
        """By view, on the host: the encoders as (size, 32) and the decoders as (32, size)."""
        encoders, decoders = {}, {}
        for name, coder in self.coders.items():
            layers = _layers(coder.parameters, self.shapes)
            encoders[name] = to_host(reduce(torch.matmul, layers[: len(layers) // 2])[: coder.size])
            decoders[name] = to_host(reduce(torch.matmul, layers[len(layers) // 2 :])[:, : coder.size])
        return encoders, decoders

    def last_step(self) -> tuple[dict[str, float], dict[str, float]]:
        """Its losses by name, and its latent correlations by pair, as "m1-m2". Empty before any step."""
        if self.report is None:
            return {}, {}
        values, n = to_host(self.report).tolist(), len(self.trained_views)
        pairs = combinations(enumerate(self.trained_views), 2)
        correlations = {f"{a}-{b}": values[len(LOSSES) + i * n + k] for (i, a), (k, b) in pairs}
        return dict(zip(LOSSES, values, strict=False)), correlations


class Lesson(NamedTuple):
    """One batch for one room's autoencoder."""

    autoencoder: Autoencoder
    views: tuple[str, ...]
    """Two or more. The coders of any others are left as they are."""
    batch: Weights
    """(views, batch, autoencoder.width)"""


def seeded(seed: int, purpose: int) -> np.random.Generator:
    """All randomness follows from the seed and a step or a name, so none needs saving."""
    return np.random.default_rng([seed % 2**64, purpose])


def layer_shapes(width: int, hidden: tuple[int, ...]) -> tuple[tuple[int, int], ...]:
    """Each layer's inputs and outputs: the encoder, then its mirror."""
    return tuple(pairwise((width, *hidden, LATENT, *reversed(hidden), width)))


def learn(lessons: Sequence[Lesson]) -> None:
    """One Adam step for each room. Rooms of the same form and shape take it together."""
    stacks = defaultdict(list)
    for lesson in lessons:
        stacks[lesson.autoencoder.form, lesson.batch.shape].append(lesson)
    for stack in stacks.values():
        decoded_values = stack[0].batch.size * (len(stack[0].views) + 1)
        rooms = max(1, MAX_CPU_STACK_VALUES // decoded_values) if device().type == "cpu" else len(stack)
        for first in range(0, len(stack), rooms):
            _step(stack[first : first + rooms])


def forward(form: Form, layers: Sequence[torch.Tensor], views: torch.Tensor) -> tuple[Tensor, Tensor]:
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


def _step(stack: Sequence[Lesson]) -> None:
    """Nothing in here reads a value back from the device."""
    form, shapes = stack[0].autoencoder.form, stack[0].autoencoder.shapes
    coders = [lesson.autoencoder.coders[name] for lesson in stack for name in lesson.views]
    views = to_device(np.stack([lesson.batch for lesson in stack]))
    sizes = to_device(np.array([coder.size for coder in coders], np.float32).reshape(len(stack), -1))
    parameters = torch.stack([coder.parameters for coder in coders]).requires_grad_()

    latents, decoded = forward(form, _layers(parameters, shapes), views)
    correlations = losses.correlations(latents[:, 1:])
    terms = losses.three_losses(losses.errors(views, decoded, sizes), correlations)
    (gradients,) = torch.autograd.grad((terms * _chosen(form.losses, views.device)).sum(), parameters)

    # Each coder counts its own steps, so rooms and views of any age share the one fused call.
    adam(
        params=[coder.parameters for coder in coders],
        grads=list(gradients.unbind()),
        exp_avgs=[coder.momentum for coder in coders],
        exp_avg_sqs=[coder.variance for coder in coders],
        max_exp_avg_sqs=[],
        state_steps=[coder.steps for coder in coders],
        fused=True,
        amsgrad=False,
        beta1=0.9,
        beta2=0.999,
        lr=form.rate,
        weight_decay=0.0,
        eps=1e-8,
        maximize=False,
    )
    reports = torch.cat([terms.detach(), correlations.detach().flatten(1)], 1)
    for (autoencoder, names, _), report in zip(stack, reports.unbind(), strict=True):
        autoencoder.steps += 1
        autoencoder.trained_views, autoencoder.report = names, report


def _layers(flat: torch.Tensor, shapes: Sequence[tuple[int, int]]) -> list[torch.Tensor]:
    parts = flat.split([inputs * outputs for inputs, outputs in shapes], -1)
    return [part.view(*flat.shape[:-1], *shape) for part, shape in zip(parts, shapes, strict=True)]


@cache
def _mixing(n: int, averaged: bool, where: torch.device) -> torch.Tensor:
    """(n + 1, n): each view's part in the latent of W, and of each Wᵢ."""
    given = torch.cat([torch.ones(1, n), 1 - torch.eye(n)])
    return (given / given.sum(1, keepdim=True) if averaged else given).to(where)


@cache
def _chosen(names: tuple[str, ...], where: torch.device) -> torch.Tensor:
    return torch.tensor([float(name in names) for name in LOSSES], device=where)
