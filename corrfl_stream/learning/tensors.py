"""Where tensors live, and how they are saved."""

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


def to_device(array: NDArray[Any]) -> torch.Tensor:
    """Send an array without waiting for the device. On the CPU the tensor shares the array's memory."""
    tensor = torch.from_numpy(array)
    if device().type == "cuda":
        tensor = tensor.pin_memory()
    return tensor.to(device(), non_blocking=True)


def to_host(tensor: torch.Tensor) -> NDArray[Any]:
    """A copy that later training does not change."""
    return tensor.detach().to("cpu", copy=True).numpy()


class StoredTensor(Stored):
    """Saved without its device, so that a checkpoint moves between machines with and without a GPU."""

    def pack(self, value: torch.Tensor) -> NDArray[Any]:
        return to_host(value.contiguous())

    def unpack(self, array: NDArray[Any]) -> torch.Tensor:
        return torch.tensor(array, device=device())


Tensor = Annotated[torch.Tensor, StoredTensor()]
