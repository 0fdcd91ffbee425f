"""A role's state as parts: first what it holds for all its rooms, and then one part a room.

In parts, a thousand rooms are never in memory twice. Each role's module here has its `FORMAT`, and is
imported only when it is needed, so that a worker never loads torch.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from corrfl_stream.state.parts import from_part, read_part, settings_of, to_part, version_of
from corrfl_stream.state.stored import Stored


@dataclass(frozen=True)
class RoleFormat:
    common: type[Stored]
    """Its fields are attributes of the role."""
    room: type[Stored]
    learned: type[Stored] | None = None
    """What a room has learned, which can outlive all that is in flight, and start a room warm."""
    learned_of: Callable[[Any], object] = lambda room: room.learned
    more_in_version_1: type[Stored] | None = None
    """More of the role's attributes, which came in a part of their own before all others."""


def kind_of(role: Any) -> str:
    """The workers of all groups and of one are of one kind."""
    return str(role.name).partition("-")[0]


def format_of(kind: str) -> RoleFormat:
    found: RoleFormat = import_module(f"corrfl_stream.state.{kind}").FORMAT
    return found


def save(role: Any) -> Iterator[bytes]:
    stored = format_of(kind_of(role))
    yield to_part(stored.common, role)
    yield from (to_part(stored.room, room) for room in role.rooms.values())


def restore(role: Any, parts: Iterable[bytes]) -> None:
    """From any released version. The role keeps its recipe, but takes the timeouts and precision stored."""
    stored, rest, settings = format_of(kind_of(role)), iter(parts), settings_of(role.recipe)
    first, attributes = next(rest), {}
    if stored.more_in_version_1 and version_of(first) == 1:
        attributes, first = read_part(stored.more_in_version_1, first).working_fields(settings), next(rest)
    vars(role).update(read_part(stored.common, first).working_fields(settings) | attributes)
    role.resume(from_part(stored.room, part, role.recipe) for part in rest)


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
