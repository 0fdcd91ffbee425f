"""Saves and restores a role's state as *parts*: one for what its rooms share, and then one for each room.

Parts are made and read one at a time, so the rooms need not be in memory twice. Each role's `stored.py`
declares its `FORMAT`. It is imported only when it is needed, so that a worker never loads torch.
"""

import json
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import safetensors.numpy

from corrfl_schemas.control import Roster
from corrfl_stream.learning.recipe import Recipe
from corrfl_stream.storage.model import VERSION, Stored
from corrfl_stream.storage.parts import read_part, to_part, version_of

_FORMAT_MODULES = {
    "worker": "federation.worker.stored",
    "averager": "federation.trainer.stored_averager",
    "trainer": "federation.trainer.stored",
    "combiner": "federation.combiner.stored",
    "referee": "federation.referee.stored",
    "outlook": "roles.outlook.stored",
    "sharing": "roles.sharing.stored",
}


@dataclass(frozen=True)
class RoleFormat:
    common: type[Stored]
    """The model of what the rooms share. Its fields are attributes of the role."""
    room: type[Stored]
    learned: type[Stored] | None = None
    """The model of what a room has learned. That outlives a failure of the room, and can start one warm."""
    learned_of: Callable[[Any], object] = lambda room: room.learned
    more_in_version_1: type[Stored] | None = None
    """Version 1 stored these attributes of the role in an extra first part."""


def from_part(model: type[Stored], part: bytes, recipe: Recipe) -> Any:
    """Read a part, and build its working object under these settings."""
    return read_part(model, part).working(settings_of(recipe))


def settings_of(recipe: Recipe) -> Mapping[str, Any]:
    """The settings that are never stored with a room, so that they may change at a restart."""
    return {"recipe": recipe, "step_min": recipe.step_min}


def kind_of(role: Any) -> str:
    """The role's name without its group: `worker-m1` is of the kind `worker`."""
    return str(role.name).partition("-")[0]


def format_of(kind: str) -> RoleFormat:
    found: RoleFormat = import_module(f"corrfl_stream.{_FORMAT_MODULES[kind]}").FORMAT
    return found


def save_learned(role: Any, room: Any) -> bytes | None:
    """What the room has learned, as a part. It is None in a role that learns nothing worth keeping."""
    stored = format_of(kind_of(role))
    return to_part(stored.learned, stored.learned_of(room)) if stored.learned else None


def read_learned(kind: str, part: bytes, recipe: Recipe) -> Any:
    """Turn a part from `save_learned` into what a role's `warm` holds for the room."""
    model = format_of(kind).learned
    assert model
    return from_part(model, part, recipe)


def blame_unsavable(role: Any) -> bool:
    """Mark each room that cannot be saved, for the next step to replace. Returns whether there was any."""
    model, found = format_of(kind_of(role)).room, False
    for name, room in role.rooms.items():
        try:
            to_part(model, room)
        except Exception as error:
            role.blame(name, error)
            found = True
    return found


def save(role: Any) -> Iterator[bytes]:
    stored = format_of(kind_of(role))
    yield to_part(stored.common, role)
    yield from (to_part(stored.room, room) for room in role.rooms.values())


def restore(role: Any, parts: Iterable[bytes]) -> None:
    """Load parts of any released version. The role keeps its recipe, but takes the other stored settings."""
    stored, rest, settings = format_of(kind_of(role)), iter(parts), settings_of(role.recipe)
    first, attributes = next(rest), {}
    if stored.more_in_version_1 and version_of(first) == 1:
        attributes, first = read_part(stored.more_in_version_1, first).working_fields(settings), next(rest)
    vars(role).update(read_part(stored.common, first).working_fields(settings) | attributes)
    role.resume(filter(None, (_room_of(role, stored.room, part) for part in rest)))


def _room_of(role: Any, model: type[Stored], part: bytes) -> Any:
    """Read a room. If that raises in a role that isolates its rooms, blame the room and return None."""
    try:
        return from_part(model, part, role.recipe)
    except Exception as error:
        # Never replace a room of an earlier version: the release that wrote it can still read it.
        if not role.isolates_rooms or version_of(part) != VERSION:
            raise
        tree = json.loads(zlib.decompress(safetensors.numpy.load(part)["tree"].tobytes()))
        roster = Roster.model_validate_json(json.dumps(tree["roster"]))
        role.blame(roster.room, error, roster)
        return None


def carry_over(old: Any, new: Any) -> None:
    """Give a new role the state of one that ran under other settings."""
    timeouts, precision = new.timeouts, new.precision
    if old.recipe == new.recipe:
        names = format_of(kind_of(old)).common.working_names().values()
        vars(new).update({name: getattr(old, name) for name in names})
        new.resume(old.rooms.values())
    else:
        restore(new, save(old))
    new.timeouts, new.precision = timeouts, precision
