"""A room's checkpoint: a zip of its head, its roles' parts, and what the page shows of it."""

import io
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from corrfl_stream.air.state import AirState
from corrfl_stream.air.stored import LearnedAir
from corrfl_stream.reporting.room import LatestReports
from corrfl_stream.reporting.stored import SavedReports
from corrfl_stream.roles.core.stored import Common
from corrfl_stream.roles.outlook import stored as outlook
from corrfl_stream.roles.saving import restore, save
from corrfl_stream.roles.warm_start import Recipe
from corrfl_stream.services.site.room import RoleSettings, SiteRoom
from corrfl_stream.services.site.stored import RoomHead
from corrfl_stream.services.site.stored_air import SiteAir
from corrfl_stream.storage.model import VERSION
from corrfl_stream.storage.parts import read_part, to_part

_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    KeyError,
    OSError,
    RuntimeError,
    StopIteration,
    ValueError,
)


class Damaged(Exception):
    """Its bytes cannot be read, or are not those that were written."""


class Checkpoint(NamedTuple):
    room: SiteRoom
    ledger: LatestReports | None
    entry: int
    """The number of the last entry that it covers."""

    def packed(self) -> bytes:
        room = self.room
        head = RoomHead(
            version=VERSION,
            room=room.name,
            recipe=Recipe.of(room.settings.recipe),
            entry=self.entry,
            minute=room.minute,
            now_s=room.now_s,
            weights=room.weights,
        )
        members = {"head.json": head.model_dump_json().encode()}
        members |= {f"{role.name}/{n}": part for role in room.roles for n, part in enumerate(save(role))}
        members["air"] = to_part(SiteAir, room.air)
        if room.warm:
            members["warm/worker"] = room.warm[room.name]
        if self.ledger:
            members["page"] = SavedReports.of_room(room.name, self.ledger).packed()
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            for name, content in members.items():
                # With no date, as a zip cannot hold the 1970 of a clock that is not set.
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
        return packed.getvalue()


def read_checkpoint(path: Path, name: str, settings: RoleSettings) -> Checkpoint:
    """The room has the choices of `settings`, and for the rest those that it was stored under."""
    try:
        with zipfile.ZipFile(io.BytesIO(path.read_bytes())) as archive:
            members = {member: archive.read(member) for member in archive.namelist()}
        head = RoomHead.read(members["head.json"], str(path))
        room = SiteRoom(name, replace(settings, recipe=head.recipe.working({})))
        for role in room.roles:
            restore(role, [part for member, part in members.items() if member.startswith(f"{role.name}/")])
        vars(room.air).update(_air_of(members, room))
        ledger = SavedReports.unpacked(members["page"]).room() if "page" in members else None
    except (FileNotFoundError, PermissionError):
        raise
    except _DAMAGE as error:
        raise Damaged(repr(error)[:200]) from error
    room.settings, room.minute, room.now_s = room.stored_settings(), head.minute, head.now_s
    room.weights = head.weights
    if part := members.get("warm/worker"):
        room.warm[name] = part
    return Checkpoint(room, ledger, head.entry)


def _air_of(members: dict[str, bytes], room: SiteRoom) -> dict[str, Any]:
    """The fields of its `SiteAir`. Up to version 2 a site ran the outlook role, and stored that."""
    if "air" in members:
        return read_part(SiteAir, members["air"]).working_fields({})
    fields = {"retired": read_part(Common, members["outlook/0"]).retired.working({})}
    if part := members.get("outlook/1"):
        old = read_part(outlook.OutlookRoom, part).working({})
        return fields | {"state": old.air, "rounds": old.rounds}
    if part := members.get("warm/outlook"):
        learned = read_part(LearnedAir, part).working({})
        return fields | {"state": AirState.start(learned.for_room(room.choices, replayed=False))}
    return fields
