"""Array types for state that is saved.

State is plain dataclasses, which pydantic walks by their annotations. An array leaves only its name in the
JSON, and goes into the dictionary passed as the context. This module itself needs only numpy.
"""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray


class Stored:
    """Marks an array field. Subclass it for other array types."""

    def pack(self, value: Any) -> NDArray[Any]:
        return np.ascontiguousarray(value)

    def unpack(self, array: NDArray[Any]) -> Any:
        return np.array(array)

    def __get_pydantic_core_schema__(self, _source: Any, _handler: Any) -> Any:
        from pydantic_core import core_schema

        def put(value: Any, info: Any) -> str:
            name = str(len(info.context))
            info.context[name] = self.pack(value)
            return name

        return core_schema.with_info_after_validator_function(
            lambda name, info: self.unpack(info.context[name]),
            core_schema.str_schema(),
            serialization=core_schema.plain_serializer_function_ser_schema(put, info_arg=True),
        )


Weights = Annotated[NDArray[np.float32], Stored()]
Floats = Annotated[NDArray[np.float64], Stored()]
Ints = Annotated[NDArray[np.int64], Stored()]
