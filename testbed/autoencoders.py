"""CorrFL in plain PyTorch, and made-up batches, to hold the product's autoencoder against."""

from contextlib import contextmanager
from itertools import combinations
from unittest import mock

import numpy as np
import torch
from torch import nn

from corrfl_stream.learning.forecast.features import columns
from corrfl_stream.learning.paper import corrfl as paper_corrfl
from corrfl_stream.learning.rebuild import autoencoder, corrfl, tensors
from corrfl_stream.learning.rebuild.autoencoder import Autoencoder, TrainingBatch
from corrfl_stream.learning.rebuilder import OUTPUT_ROW, UNITS
from corrfl_stream.learning.recipe import Recipe

CHANNELS = {
    "m1": ("humidity", "pir", "pressure", "temperature"),
    "m2": ("humidity", "pressure", "temperature"),
    "m3": ("co2", "humidity", "pressure", "temperature"),
}


class Plain:
    """CorrFL as one would first write it: a module for each view, and a pass for each loss term."""

    def __init__(self, form, starts):
        self.averaged = form.averaged
        coders = [nn.Sequential(*map(self.linear, layers)) for layers in starts.values()]
        self.encoders = [coder[: len(coder) // 2] for coder in coders]
        self.decoders = [coder[len(coder) // 2 :] for coder in coders]
        self.optimiser = torch.optim.Adam(nn.ModuleList(coders).parameters(), lr=form.rate)

    @staticmethod
    def linear(matrix):
        layer = nn.Linear(*matrix.shape, bias=False)
        layer.weight.data = torch.tensor(matrix.T.copy())
        return layer

    def latent(self, views, hidden=None):
        given = [torch.zeros_like(view) if i == hidden else view for i, view in enumerate(views)]
        total = sum(encode(view) for encode, view in zip(self.encoders, given, strict=True))
        return total / (len(views) - (hidden is not None)) if self.averaged else total

    def error(self, views, latent):
        pairs = zip(self.decoders, views, strict=True)
        return sum(nn.functional.mse_loss(decode(latent), view) for decode, view in pairs) / len(views)

    @staticmethod
    def correlation(a, b):
        a, b = a - a.mean(0), b - b.mean(0)
        return ((a * b).sum(0) / (a.norm(dim=0) * b.norm(dim=0))).mean()

    def step(self, views):
        n = len(views)
        l1 = self.error(views, self.latent(views))
        l2 = sum(self.error(views, self.latent(views, i)) for i in range(n)) / n
        pairs = list(combinations([self.latent(views, i) for i in range(n)], 2))
        l3 = sum(1 - self.correlation(a, b) for a, b in pairs) / len(pairs)
        self.optimiser.zero_grad()
        (l1 + l2 + l3).backward()
        self.optimiser.step()
        return l1, l2, l3


def room(preset, seed=0):
    """A batch shaped like those of a room with the paper's three groups, and the layers it starts from."""
    names = {group: columns(Recipe(preset), channels) for group, channels in CHANNELS.items()}
    if preset == "paper":
        form, samples = paper_corrfl.FORM, paper_corrfl.BATCH
        starts = {group: paper_corrfl.random_start(group, len(c) * UNITS, seed) for group, c in names.items()}
    else:
        form, samples = corrfl.FORM, 2 * corrfl.WINDOWS
        starts = {group: corrfl.tied_start((*c, OUTPUT_ROW), seed) for group, c in names.items()}
    model = Autoencoder(form)
    model.set_views(starts)
    batch = np.random.default_rng(seed).standard_normal((len(starts), samples, model.width), np.float32)
    for view, size in zip(batch, model.sizes.values(), strict=True):
        view[:, size:] = 0
    return TrainingBatch(model, batch), starts


def unpadded(batch):
    sizes = batch.autoencoder.sizes.values()
    return [torch.tensor(view[:, :size]) for view, size in zip(batch.views, sizes, strict=True)]


@contextmanager
def on(kind):
    """Put the product's tensors on this kind of device, whatever the machine has."""
    where = torch.device(kind)
    with (
        mock.patch.object(tensors, "device", lambda: where),
        mock.patch.object(autoencoder, "device", lambda: where),
    ):
        yield
