"""What is stored of the trainer."""

from pydantic import Field

from corrfl_schemas.control import Roster
from corrfl_schemas.scores import Outage
from corrfl_stream.roles.membership import liveness
from corrfl_stream.roles.trainer import member, room, warm
from corrfl_stream.state.arrays import Weights
from corrfl_stream.state.core import Announcer, Common, Link, Watermarks, WeightsRecord
from corrfl_stream.state.parts import from_part, to_part
from corrfl_stream.state.rebuild import Rebuilding
from corrfl_stream.state.roles import RoleFormat
from corrfl_stream.state.stored import Json, Stored, renamed, without


class Presence(Stored, twin=liveness.Presence):
    state: liveness.State
    interval_min: int
    reporting: bool | None
    heard: bool
    since: int
    excused_until: int | None


class Liveness(Stored, twin=liveness.Liveness):
    groups: dict[str, Presence]
    silent: bool
    back_at: int

    @staticmethod
    def from_version_1(old: Json) -> Json:
        def state(group: Json) -> str:
            if group["missing"] or group["reporting"] is None:
                return "missing" if group["missing"] else "waiting"
            if group["reporting"] and group["heard"]:
                return "present"
            return "silent" if old["silent"] else "excused"

        groups = {name: without(g, "missing") | {"state": state(g)} for name, g in old["groups"].items()}
        return old | {"groups": groups, "back_at": 0}


class NodeUplink(Stored, twin=member.NodeUplink):
    link: Link
    time: int
    accepted: Weights | None
    accepted_time: int


class Member(Stored, twin=member.Member):
    room: str
    name: str
    columns: tuple[str, ...]
    size: int
    nodes: dict[str, NodeUplink]
    notice_time: int
    observed: bool
    downlink: Link
    sent_seq: int
    sent_time: int
    weights_time: int
    mark_bytes: int
    outage: Outage | None
    room_bytes_at_outage: int
    fallback: str | None
    uplink_bytes: int
    uplink_weights: int
    downlink_bytes: int
    rebuilt_models: int


class TrainerRoom(Stored, twin=room.TrainerRoom, not_stored=("recipe",)):
    learned: Rebuilding = Field(validation_alias="rebuilding")
    roster: Roster
    watermarks: Watermarks
    members: dict[str, Member]
    liveness: Liveness
    announcer: Announcer
    records: list[WeightsRecord]
    hearings: list[tuple[int, str, bool]]

    @staticmethod
    def from_version_1(old: Json) -> Json:
        return renamed(without(old, "recipe"), merge="watermarks", rebuilding="learned")


def _learned_of(of: room.TrainerRoom) -> object:
    return warm.unclaimed(from_part(Rebuilding, to_part(Rebuilding, of.rebuilding), of.recipe))


FORMAT = RoleFormat(Common, TrainerRoom, Rebuilding, _learned_of)
