"""Each node's current model as two files: safetensors for `Node`, and ONNX for any other runtime."""

from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from pathlib import Path
from urllib.parse import quote

import onnx

from corrfl_stream.learning.forecast.signals import HEARD_AT
from corrfl_stream.learning.recipe import Recipe
from corrfl_stream.node import Node
from corrfl_stream.offline.export_onnx import to_onnx
from corrfl_stream.roles.worker.warm import Seed


def nodes_of(recipe: Recipe, seeds: Iterable[tuple[str, Sequence[Seed]]]) -> Iterator[Node]:
    for room, groups in seeds:
        for seed in groups:
            for name, learner in seed.learners.items():
                yield Node(
                    room,
                    name,
                    seed.group,
                    seed.channels,
                    step_min=recipe.step_min,
                    horizon_min=recipe.horizon_min,
                    weights=learner.weights,
                    features=deepcopy(learner.features),
                    made_at=int(learner.features.status[HEARD_AT]),
                )


def write_node(node: Node, recipe: Recipe, folder: Path) -> tuple[Path, Path]:
    room, name = map(_file_name, (node.room, node.name))
    (folder / room).mkdir(parents=True, exist_ok=True)
    paths = folder / room / f"{name}.safetensors", folder / room / f"{name}.onnx"
    node.save(paths[0])
    onnx.save(to_onnx(node, recipe), paths[1])
    return paths


def _file_name(name: str) -> str:
    """Anyone who can send a reading can name a room, even `..`."""
    return "".join(c if c.isalnum() else quote(c, safe=" ").replace(".", "%2E") for c in name)
