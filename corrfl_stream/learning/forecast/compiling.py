"""How numba is given the network and the forecasters, whose own files must not import it."""

from collections.abc import Callable
from inspect import getmembers, isfunction
from pathlib import Path
from typing import cast

from numba import njit
from numba.extending import register_jitable

from corrfl_stream.compiled import checksum
from corrfl_stream.learning.forecast import default, network, scaling, signals
from corrfl_stream.learning.forecast.forecaster import Forecaster
from corrfl_stream.learning.paper import forecaster as paper
from corrfl_stream.learning.paper import past_median
from corrfl_stream.learning.presets import FORECASTERS

PLAIN_MODULES = (signals, scaling, network, default, paper, past_median)
CHECKSUM = checksum([Path(__file__), *(Path(str(module.__file__)) for module in PLAIN_MODULES)])
"""Of the files that are compiled into a loop."""

for _function in {function for module in PLAIN_MODULES for _, function in getmembers(module, isfunction)}:
    # None allocates, so numba need not count references to arrays, which costs more than the sums.
    register_jitable(error_model="numpy", _nrt=False, forceinline=True)(_function)


def cached(loop: Callable[..., None], forecaster: Forecaster) -> Callable[..., None]:
    """Compiled on first use, and kept on disk. The loop must hold `CHECKSUM` in its closure."""
    # numba names its files after the function. Two processes that shared one could swap their kernels.
    loop.__qualname__ += f"_{forecaster.code}"
    return cast(Callable[..., None], njit(cache=True, error_model="numpy")(loop))


KERNELS: dict[float, Callable[..., None]] = {
    code: cached(network.loop(each, CHECKSUM), each) for code, each in FORECASTERS.items()
}
"""By the code in a node's status."""
