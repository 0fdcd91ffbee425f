"""Any state as bytes: safetensors, with the dataclasses around the arrays as JSON in one more tensor."""

import zlib
from functools import cache
from typing import Any, TypeVar

import numpy as np
import safetensors.numpy
from pydantic import ConfigDict, TypeAdapter

State = TypeVar("State")


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    # A dataclass takes no configuration from its adapter, but does from a tuple around it.
    config = ConfigDict(ser_json_inf_nan="constants", ser_json_bytes="base64", val_json_bytes="base64")
    return TypeAdapter(tuple[kind], config=config)


def save(state: object) -> bytes:
    arrays: dict[str, Any] = {}
    kind: Any = type(state)
    tree = _adapter(kind).dump_json((state,), context=arrays, warnings="error")
    arrays["tree"] = np.frombuffer(zlib.compress(tree, 1), np.uint8)
    return safetensors.numpy.save(arrays)


def restore(kind: type[State], saved: bytes) -> State:
    arrays = safetensors.numpy.load(saved)
    key: Any = kind
    state: State = _adapter(key).validate_json(zlib.decompress(arrays["tree"].tobytes()), context=arrays)[0]
    return state
