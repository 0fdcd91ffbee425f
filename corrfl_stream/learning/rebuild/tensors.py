"""Where tensors live, and how they are saved."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Annotated, Any

import torch
from numpy.typing import NDArray

from corrfl_stream.learning.arrays import Stored


@cache
def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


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


class StoredTensor(Stored):
    """Saved without its device, so that a checkpoint moves between machines with and without a GPU."""

    def pack(self, value: torch.Tensor) -> NDArray[Any]:
        return to_host(value)

    def unpack(self, array: NDArray[Any]) -> torch.Tensor:
        return to_device(array.copy())


Tensor = Annotated[torch.Tensor, StoredTensor()]
