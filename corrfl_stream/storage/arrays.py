"""Arrays in stored models. The JSON holds only an array's name. Its layout is part of the format."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic_core import core_schema

from corrfl_stream.storage.model import Source

Array = NDArray[Any]
Axis = str | int | tuple[str, ...]
"""An axis is described by what it runs over, by its fixed length, or by the names of its entries."""


class Layout:
    """A pydantic annotation that checks an array's type and shape, when it is stored and when it is read."""

    def __init__(self, dtype: str, *axes: Axis) -> None:
        self.dtype, self.axes = dtype, axes

    def __repr__(self) -> str:
        return f"{self.dtype}{list(self.axes)}"

    def pack(self, working: Any) -> Array:
        return np.ascontiguousarray(working)

    def unpack(self, array: Array) -> Any:
        return np.array(array)

    def _checked(self, array: Array) -> Array:
        if array.dtype != self.dtype or not _fits(array.shape, self.axes):
            raise ValueError(f"{array.dtype}{list(array.shape)} is not {self}")
        return array

    def _validate(self, value: Any, info: Any) -> Any:
        if isinstance(info.context, Source):
            # A migration may put an array of its own in a name's place.
            return self.unpack(self._checked(info.context.arrays[value] if isinstance(value, str) else value))
        return self._checked(self.pack(value))

    def __get_pydantic_core_schema__(self, _source: Any, _handler: Any) -> core_schema.CoreSchema:
        serializer = core_schema.plain_serializer_function_ser_schema(_put, info_arg=True)
        return core_schema.with_info_plain_validator_function(self._validate, serialization=serializer)


def _fits(shape: Sequence[int], axes: Sequence[Axis]) -> bool:
    return len(shape) == len(axes) and all(
        isinstance(axis, str) or length == (axis if isinstance(axis, int) else len(axis))
        for length, axis in zip(shape, axes, strict=True)
    )


def _put(array: Array, info: Any) -> str:
    name = str(len(info.context))
    info.context[name] = array
    return name


Weights = Annotated[Array, Layout("float32", "a row of 16 units for each input, then the output layer")]
Minutes = Annotated[Array, Layout("int64", "minutes")]
