"""Where tensors live."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

import torch
from numpy.typing import NDArray

log = logging.getLogger(__name__)

_chosen: torch.device | None = None


class NoGpuError(Exception):
    pass


def choose_device(wish: Literal["auto", "cpu", "cuda"]) -> torch.device:
    """For the whole process. `auto` falls back to the CPU where `cuda` raises NoGpuError."""
    global _chosen
    if wish == "cpu" or (wish == "auto" and not torch.cuda.is_available()):
        _chosen = torch.device("cpu")
    elif (fault := _gpu_fault()) is None:
        _chosen = torch.device("cuda")
    elif wish == "auto":
        log.warning("CorrFL trains on the CPU, as %s. Give --device cpu not to try it.", fault)
        _chosen = torch.device("cpu")
    else:
        raise NoGpuError(fault)
    return _chosen


def device() -> torch.device:
    return _chosen or choose_device("auto")


def _gpu_fault() -> str | None:
    """torch counts a GPU as available even if it was built with no kernels for it. Only running one tells."""
    if not torch.cuda.is_available():
        return "torch finds no GPU"
    try:
        weights = torch.ones(1, 2, 2, device="cuda")
        torch.bmm(weights, weights).sum().item()
    # A build without CUDA raises the second.
    except (RuntimeError, AssertionError) as error:
        first_line = str(error).strip().partition("\n")[0]
        return f"torch cannot run on the GPU ({first_line})"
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
    """A copy that later training does not change."""
    return tensor.detach().cpu().numpy().copy()
