"""For numba kernels that are spread over several files."""

import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """A part of a kernel. It may not allocate, so that numba need not count references to arrays."""
    return register_jitable(error_model="numpy", _nrt=False)(function)


def checksum(files: Iterable[Path]) -> int:
    """numba's cache watches a kernel's own file and its closure, so it closes over this for the rest."""
    return zlib.crc32(b"".join(file.read_bytes() for file in sorted(files)))
