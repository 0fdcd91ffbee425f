"""A *part* is a stored model as bytes: safetensors, with the model's JSON in the extra tensor `tree`."""

import json
import zlib
from typing import Any, TypeVar

import numpy as np
import safetensors.numpy

from corrfl_stream.storage.model import VERSION, Source, Stored, refuse_newer

Model = TypeVar("Model", bound=Stored)


def to_part(model: type[Stored], working: object) -> bytes:
    arrays: dict[str, Any] = {}
    tree = model.of(working).model_dump_json(context=arrays, warnings="error").encode()
    arrays["tree"] = np.frombuffer(zlib.compress(tree, 1), np.uint8)
    return safetensors.numpy.save(arrays, {"version": str(VERSION)})


def version_of(part: bytes) -> int:
    """A part that names no version is of version 1."""
    header = json.loads(part[8 : 8 + int.from_bytes(part[:8], "little")])
    return int(header.get("__metadata__", {}).get("version", 1))


def read_part(model: type[Model], part: bytes) -> Model:
    refuse_newer("The stored state", version := version_of(part), VERSION)
    arrays = safetensors.numpy.load(part)
    tree = zlib.decompress(arrays["tree"].tobytes())
    # Version 1 put its JSON in a list.
    return model.from_json(tree[1:-1] if version == 1 else tree, Source(version, arrays))
