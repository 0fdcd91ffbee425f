"""Offline work on all cores, in forked processes. A child inherits its input, and sends back its results."""

import multiprocessing
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, TypeVar

from corrfl_schemas.errors import InputError

LEAST_WORK_S = 0.5
"""The least CPU time that is worth a process of its own."""
PROCESS_BYTES = 500_000_000
"""Roughly, the memory that a child needs beside its data, while it compiles its kernels or trains."""
CONTAINER_MEMORY = Path("/sys/fs/cgroup/memory.max")

Item = TypeVar("Item")
Result = TypeVar("Result")


def usable_cores(data_bytes: int = 0) -> int:
    """How many processes to run: one a core, as far as they fit in half of the memory with this much data.

    Only on Linux is it safe to fork with numpy loaded, so elsewhere this is 1.
    """
    if sys.platform != "linux":
        return 1
    memory_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with suppress(OSError, ValueError):  # Without a limit, the file is missing or says "max".
        memory_bytes = min(memory_bytes, int(CONTAINER_MEMORY.read_text()))
    return max(1, min(len(os.sched_getaffinity(0)), memory_bytes // 2 // (PROCESS_BYTES + data_bytes)))


def training_cores(data_bytes: int = 0) -> int:
    """The same for training autoencoders. On a machine with a GPU, torch cannot train after a fork."""
    import torch

    return 1 if torch.cuda.device_count() else usable_cores(data_bytes)


def divide(items: Sequence[Item], work_s: Callable[[Item], float], cores: int) -> list[list[Item]]:
    """The items of each process, in their order. `work_s` is a rough estimate of an item's CPU time."""
    estimates_s = [work_s(item) for item in items]
    count = max(1, min(cores, len(items), int(sum(estimates_s) / LEAST_WORK_S)))
    totals_s, process_of = [0.0] * count, [0] * len(items)
    # From the largest item down, each goes to the process that has the least work so far.
    for index in sorted(range(len(items)), key=lambda index: -estimates_s[index]):
        process_of[index] = totals_s.index(min(totals_s))
        totals_s[process_of[index]] += estimates_s[index]
    return [[item for item, at in zip(items, process_of, strict=True) if at == own] for own in range(count)]


def map_on_cores(
    function: Callable[[Item], Result], items: Sequence[Item], work_s: Callable[[Item], float], cores: int
) -> Iterator[tuple[Item, Result]]:
    """Yield each item with its result, as they finish."""
    divided = divide(items, work_s, cores)
    if len(divided) == 1:
        yield from ((item, function(item)) for item in items)
        return

    def send_results(own: list[Item], pipe: Connection) -> None:
        for item in own:
            pipe.send(function(item))

    with forked([partial(send_results, own) for own in divided]) as pipes:
        unfinished = {pipe: list(own) for pipe, own in zip(pipes, divided, strict=True)}
        while waited_for := [pipe for pipe in pipes if unfinished[pipe]]:
            for pipe in ready(waited_for):
                yield unfinished[pipe].pop(0), receive(pipe)


@contextmanager
def forked(jobs: Sequence[Callable[[Connection], None]]) -> Iterator[list[Connection]]:
    """Run each job in a child, which is given its end of a pipe. Leaving the block kills the children."""
    pipes: list[Connection] = []
    children = []
    try:
        for job in jobs:
            parents_end, childs_end = multiprocessing.Pipe()
            pipes.append(parents_end)
            with childs_end:
                # A daemon is ended at exit, even if an error has left a generator inside this block.
                child = multiprocessing.get_context("fork").Process(
                    target=_run, args=(job, childs_end), daemon=True
                )
                child.start()
            children.append(child)
        yield pipes
    finally:
        for child in children:
            child.kill()
            child.join()
        for pipe in pipes:
            pipe.close()


def ready(pipes: Sequence[Connection]) -> list[Connection]:
    """Wait until some of the pipes have a message, and return those."""
    have_messages = wait(pipes)
    return [pipe for pipe in pipes if pipe in have_messages]


def receive(pipe: Connection) -> Any:
    """A child's next message. If its job has failed, this raises the error."""
    try:
        message = pipe.recv()
    except (OSError, EOFError):
        raise InputError(
            "One of the command's processes was killed, perhaps for lack of memory. "
            "Choose fewer rooms with --room, or fewer cores with `taskset`."
        ) from None
    if isinstance(message, Exception):
        raise message
    return message


def _run(job: Callable[[Connection], None], pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C ends the parent, which ends its children.
    sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__  # Only the parent may redraw its progress bar.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        job(pipe)
    except Exception as error:
        pipe.send(error if isinstance(error, InputError) else RuntimeError(traceback.format_exc()))


def _exit_with_parent() -> None:
    """A parent that is killed cannot end its children, whose jobs may go on for minutes."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
