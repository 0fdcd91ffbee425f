"""The autoencoder's step: one room against plain PyTorch, and 256 rooms stacked against a loop over them.

Every side is handed its batch ready made, and tests/learning/test_autoencoder.py holds that all give the
same numbers.
"""

import json
import time

import numpy as np
import torch

from benchmarks.rows import row
from corrfl_stream.learning.rebuild import tensors
from corrfl_stream.learning.rebuild.autoencoder import learn
from testbed.autoencoders import Plain, on, room, unpadded

ROOMS = 256
ROUNDS = 7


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
