"""Chooses the device on which the autoencoder trains, and moves arrays to and from it."""

import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

import torch
from numpy.typing import NDArray

log = logging.getLogger(__name__)

_chosen: torch.device | None = None


_NO_GPU = "torch finds no GPU"


class NoGpuError(Exception):
    """The GPU that was asked for cannot be used. The text says why."""


def choose_device(wish: Literal["auto", "cpu", "cuda"]) -> torch.device:
    """Choose the device for the whole process. Where `cuda` raises NoGpuError, `auto` takes the CPU."""
    global _chosen
    if wish == "cpu":
        _chosen = torch.device("cpu")
    elif (fault := _gpu_fault()) is None:
        _chosen = torch.device("cuda")
    elif wish == "auto":
        if fault != _NO_GPU:
            log.warning("CorrFL trains on the CPU, as %s. Give --device cpu not to try it.", fault)
        _chosen = torch.device("cpu")
    else:
        raise NoGpuError(fault)
    return _chosen


def device() -> torch.device:
    return _chosen or choose_device("auto")


def _gpu_fault() -> str | None:
    """torch counts a GPU as available even if it was built with no kernels for it. Only running one tells."""
    warnings.filterwarnings("ignore", "CUDA initialization: The NVIDIA driver on your system is too old")
    if not torch.cuda.is_available():
        return _old_driver() or _NO_GPU
    try:
        weights = torch.ones(1, 2, 2, device="cuda")
        torch.bmm(weights, weights).sum().item()
    # A build without CUDA raises the second.
    except (RuntimeError, AssertionError) as error:
        first_line = str(error).strip().partition("\n")[0]
        return f"torch cannot run on the GPU ({first_line})"
    return None


def _old_driver() -> str | None:
    """With too old a driver torch finds no GPU. It gives the reason only when it is told to use one."""
    try:
        torch.cuda.init()
    except (RuntimeError, AssertionError) as error:
        if found := re.search(r"driver on your system is too old \(found version (\d+)\)", str(error)):
            major, tenths = divmod(int(found[1]), 1000)
            needed = str(torch.version.cuda).partition(".")[0]
            return (
                f"the NVIDIA driver is too old: it supports CUDA {major}.{tenths // 10}, and this torch "
                f"needs one for CUDA {needed}. Update the driver to use the GPU"
            )
    return None


def device_name() -> str:
    return torch.cuda.get_device_name(device()) if device().type == "cuda" else "cpu"


@contextmanager
def one_thread() -> Iterator[None]:
    """The tensors are too small to share out, and on a busy machine threads mostly wait for each other."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def to_device(array: NDArray[Any]) -> torch.Tensor:
    """Send an array without waiting for the device. On the CPU the tensor shares the array's memory."""
    tensor = torch.from_numpy(array)
    if device().type == "cuda":
        tensor = tensor.pin_memory()
    return tensor.to(device(), non_blocking=True)


def to_host(tensor: torch.Tensor) -> NDArray[Any]:
    """Return a copy, which later training does not change."""
    return tensor.detach().cpu().numpy().copy()
