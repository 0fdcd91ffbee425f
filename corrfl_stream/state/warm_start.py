"""The file of `backtest --save-state`: all that was learned, for a live system to start from.

It is safetensors. Each room is two tensors of bytes, so that a worker reads its own without torch.
"""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import safetensors.numpy
from pydantic import TypeAdapter

from corrfl_schemas.errors import InputError
from corrfl_stream.learning.recipe import Recipe
from corrfl_stream.roles import snapshot
from corrfl_stream.roles.worker.role import Worker, WorkerRoom
from corrfl_stream.roles.worker.warm import UNCLAIMED, Seed, renamed

if TYPE_CHECKING:
    from corrfl_stream.roles.trainer.role import Trainer

FORMAT, VERSION = "corrfl-state", 1
_RECIPE = TypeAdapter(Recipe)


@dataclass
class _Seeds:
    groups: list[Seed]


def seeds_of(room: WorkerRoom) -> list[Seed]:
    """Each node's current model: its own, or while its group is missing the rebuilt one."""
    seeds = []
    for name, group in room.groups.items():
        exchange, learners = group.exchange, group.cohort.learners
        if not exchange.present and exchange.last_reading is not None:
            rebuilt = exchange.downlink.in_effect(group.merge.frontier, exchange.last_reading + 1)
            if rebuilt is not None:
                learners = {node: replace(learner, weights=rebuilt) for node, learner in learners.items()}
        seeds.append(Seed(name, room.roster.groups[name].channels, learners))
    return seeds


def save_state(path: Path, worker: Worker, trainer: "Trainer") -> None:
    parts = {}
    for name, room in trainer.rooms.items():
        rebuilding = snapshot.restore(type(room.rebuilding), snapshot.save(room.rebuilding))
        for group, track in rebuilding.tracks.items():
            rebuilding.end(group)
            track.expect_jump()  # The live group may have other nodes.
        unclaimed = renamed(rebuilding, {group: UNCLAIMED + group for group in rebuilding.tracks})
        parts[f"{name}/rebuilding"] = snapshot.save(unclaimed)
        parts[f"{name}/nodes"] = snapshot.save(_Seeds(seeds_of(worker.rooms[name])))
    tensors = {name: np.frombuffer(part, np.uint8) for name, part in parts.items()}
    facts = {"format": FORMAT, "version": str(VERSION), "recipe": _RECIPE.dump_json(worker.recipe).decode()}
    draft = path.with_name(f"{path.name}.part")
    draft.write_bytes(safetensors.numpy.save(tensors, facts))
    draft.replace(path)


@dataclass(frozen=True)
class SavedState:
    recipe: Recipe
    seeds: Mapping[str, list[Seed]]
    rebuildings: Mapping[str, bytes]
    """Both by room."""

    @classmethod
    def read(cls, path: Path) -> "SavedState":
        cure = "Write it again with `corrfl backtest DATA --save-state FILE`."
        try:
            with safetensors.safe_open(path, "numpy") as file:
                facts = file.metadata() or {}
                if facts.get("format") != FORMAT:
                    raise InputError(f"{path} is not a saved state. {cure}")
                if (version := facts.get("version")) != str(VERSION):
                    raise InputError(f"{path} has format {version}, and this release reads {VERSION}. {cure}")
                parts = {name: file.get_tensor(name).tobytes() for name in file.keys()}  # noqa: SIM118
            rooms = [name.removesuffix("/nodes") for name in parts if name.endswith("/nodes")]
            return cls(
                _RECIPE.validate_json(facts["recipe"]),
                {room: snapshot.restore(_Seeds, parts[f"{room}/nodes"]).groups for room in rooms},
                {room: parts[f"{room}/rebuilding"] for room in rooms},
            )
        except OSError:
            raise InputError(f"Cannot read the file {path}. {cure}") from None
        except (safetensors.SafetensorError, ValueError, KeyError, zlib.error):
            raise InputError(f"{path} is damaged, or not a saved state. {cure}") from None
