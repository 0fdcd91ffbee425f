"""The autoencoder's step: one room against plain PyTorch, and 256 rooms stacked against a loop over them.

Every side is handed its batch ready made, and tests/learning/test_autoencoder.py holds that all give the
same numbers.
"""

import json
import time
from contextlib import contextmanager
from itertools import combinations
from unittest import mock

import numpy as np
import torch
from torch import nn

from benchmarks.rows import row
from corrfl_stream.learning.forecast.features import columns
from corrfl_stream.learning.paper import corrfl as paper_corrfl
from corrfl_stream.learning.rebuild import autoencoder, corrfl, tensors
from corrfl_stream.learning.rebuild.autoencoder import Autoencoder, TrainingBatch, learn
from corrfl_stream.learning.rebuilder import OUTPUT_ROW, UNITS
from corrfl_stream.learning.recipe import Recipe

ROOMS = 256
ROUNDS = 7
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


def best_ms(steps, repeats, gpu=False):
    """Each step's least time over the rounds, which take turns. CPU time, or on a GPU the wall clock's."""

    def now_s():
        if gpu:
            torch.cuda.synchronize()
        return time.perf_counter() if gpu else time.process_time()

    def timed(step):
        began_s = now_s()
        for _ in range(repeats):
            step()
        return (now_s() - began_s) / repeats * 1000

    return np.min([[timed(step) for step in steps] for _ in range(ROUNDS)], axis=0).tolist()


def speed_up(measure, baseline, times_ms, reach=None):
    ours, theirs = times_ms
    made = row(measure, ours, "ms", baseline, theirs, f"{reach}×" if reach else "for reference")
    return made | {"ratio": theirs / ours, "holds": theirs / ours >= reach if reach else None}


def one_room(preset):
    batch, starts = room(preset)
    plain, views = Plain(batch.autoencoder.form, starts), unpadded(batch)
    return best_ms([lambda: learn([batch]), lambda: plain.step(views)], repeats=40)


def many_rooms(gpu):
    batches = [room("default", seed)[0] for seed in range(ROOMS)]
    return best_ms([lambda: learn(batches), lambda: [learn([batch]) for batch in batches]], 2, gpu)


def measure() -> list[dict]:
    plain, loop = "plain PyTorch, a pass for each loss term", "our own step, in a loop over the rooms"
    with tensors.one_thread(), on("cpu"):
        rows = [
            speed_up("Autoencoder step, one room, CPU", plain, one_room("default"), reach=3),
            speed_up("Autoencoder step, one room, CPU, paper preset", plain, one_room("paper")),
            speed_up(f"Autoencoder steps, {ROOMS} rooms, CPU", loop, many_rooms(gpu=False)),
        ]
    title = f"Autoencoder steps, {ROOMS} rooms, GPU"
    # A GPU that torch finds but cannot run on is left for the CPU, whose time must not pass for its own.
    if tensors.device().type == "cuda":
        return [*rows, speed_up(title, loop, many_rooms(gpu=True), reach=20)]
    return [*rows, row(title, None, "ms", "skipped: torch finds no GPU that works", reach="20×")]


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2, ensure_ascii=False))
