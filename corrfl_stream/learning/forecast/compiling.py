"""How numba is given the forecasters, whose own files must not import it."""

from collections.abc import Callable
from functools import cache
from inspect import getmembers, isfunction
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit
from numba.extending import register_jitable

from corrfl_stream.learning.compiled import checksum
from corrfl_stream.learning.forecast import default, scaling, signals
from corrfl_stream.learning.forecast.forecaster import Forecaster
from corrfl_stream.learning.paper import forecaster as paper
from corrfl_stream.learning.paper import past_median

Function = TypeVar("Function")

PLAIN_MODULES = (signals, scaling, default, paper, past_median)
# Nothing inlined allocates, so numba need not count references to arrays, which costs more than the sums.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "forceinline": True}

for _function in {function for module in PLAIN_MODULES for _, function in getmembers(module, isfunction)}:
    register_jitable(**OPTIONS)(_function)


def inlined(function: Function) -> Function:
    return cast(Function, njit(**OPTIONS)(function))


def cached(loop: Callable[..., None], forecaster: Forecaster) -> Callable[..., None]:
    """Compiled on first use, and kept on disk. The loop must hold `sources_checksum()` in its closure."""
    # numba names its files after the function. Two processes that shared one could swap their kernels.
    loop.__qualname__ += f"_{forecaster.code}"
    return cast(Callable[..., None], njit(cache=True, error_model="numpy")(loop))


@cache
def sources_checksum() -> int:
    """Of the files that are compiled into a loop."""
    here = Path(__file__)
    files = [*(Path(str(module.__file__)) for module in PLAIN_MODULES), here, here.with_name("network.py")]
    return checksum(files)
