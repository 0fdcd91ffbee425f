"""Numeric loops that are written once, and run either as plain Python or compiled by numba.

Compiling pays where one process covers many minutes or rooms, so backtests and the Kafka services ask for it
with `use_compiler`. A site never does, and its install has no numba.

Code in a kernel must mean the same both ways. Plain Python raises where numba gives NaN or infinity: in
`math` functions outside their domain, and when a `float` that is not numpy's is divided by zero.
"""

import inspect
import zlib
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])

_is_compiling = False
_unregistered: list[tuple[Callable[..., Any], dict[str, bool]]] = []


def use_compiler(use: bool = True) -> None:
    """From now on, run every kernel of this process compiled. Each compiles once, and is kept on disk."""
    global _is_compiling
    _is_compiling = use


def is_compiling() -> bool:
    return _is_compiling


def compiled(function: Function, inline: bool = False) -> Function:
    """Mark a function that kernels call. It may make no arrays, which spares numba counting references."""
    _unregistered.append((function, {"_nrt": False, "forceinline": inline}))
    return function


def inlined(function: Function) -> Function:
    """Like `compiled`, for a function that is given many arrays, which a call would copy field by field."""
    return compiled(function, inline=True)


def allocating(function: Function) -> Function:
    """Like `compiled`, for a function that makes arrays or lists, or calls one that does."""
    _unregistered.append((function, {}))
    return function


class Kernel(Generic[Arguments, Result]):
    """A loop that Python calls. The functions that it calls in turn are `compiled` or `allocating`.

    numba's cache notices changes only in the loop's own file. So the cache is also named after the contents
    of `sources`: the files or folders that the loop's functions and constants come from. They default to the
    loop's folder.
    """

    def __init__(self, loop: Callable[Arguments, Result], *sources: Path, variant: str = "") -> None:
        self._loop, self._variant = loop, variant
        self._sources = sources or (Path(inspect.getfile(loop)).parent,)

    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if _is_compiling:
            return self.compiled(*args, **kwargs)
        with np.errstate(all="ignore"):
            return self._loop(*args, **kwargs)

    @cached_property
    def compiled(self) -> Callable[Arguments, Result]:
        from numba import njit
        from numba.extending import register_jitable

        while _unregistered:
            function, options = _unregistered.pop()
            register_jitable(error_model="numpy", **options)(function)
        files = sorted(file for source in self._sources for file in [*source.rglob("*.py")] or [source])
        checksum = zlib.crc32(b"".join(file.read_bytes() for file in files))
        self._loop.__qualname__ += f"_{self._variant}_{checksum:08x}"
        loop: Callable[Arguments, Result] = njit(cache=True, error_model="numpy")(self._loop)
        return loop
