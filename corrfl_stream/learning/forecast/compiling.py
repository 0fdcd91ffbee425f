"""The nodes' kernels. The files that they are made from also run on a node, and import nothing of this."""

from collections.abc import Callable
from inspect import getmembers, isfunction
from pathlib import Path

from corrfl_stream.compiled import Kernel, compiled
from corrfl_stream.learning.forecast import default, network, scaling, signals
from corrfl_stream.learning.forecast.forecaster import Forecaster
from corrfl_stream.learning.paper import forecaster as paper
from corrfl_stream.learning.paper import past_median
from corrfl_stream.learning.presets import FORECASTERS

PLAIN_MODULES = (signals, scaling, network, default, paper, past_median)

for _function in {function for module in PLAIN_MODULES for _, function in getmembers(module, isfunction)}:
    compiled(_function, inline=True)


def kernel_of(loop: Callable[..., None], forecaster: Forecaster) -> Kernel[..., None]:
    """The kernel of a loop that was made for one forecaster."""
    sources = (Path(str(module.__file__)) for module in PLAIN_MODULES)
    return Kernel(loop, *sources, variant=str(forecaster.code))


KERNELS: dict[float, Kernel[..., None]] = {
    code: kernel_of(network.loop(each), each) for code, each in FORECASTERS.items()
}
"""By the code in a node's status."""
