"""What is stored of the trainer."""

from pydantic import Field

from corrfl_schemas.control import RetireOrder, Roster
from corrfl_schemas.scores import Outage
from corrfl_stream.roles.trainer import member, room, warm
from corrfl_stream.state.arrays import Weights
from corrfl_stream.state.core import Common, Link, Watermarks, WeightsRecord
from corrfl_stream.state.membership import Announcer, Liveness
from corrfl_stream.state.parts import from_part, to_part
from corrfl_stream.state.rebuild import Rebuilding
from corrfl_stream.state.roles import RoleFormat
from corrfl_stream.state.stored import Json, Stored, renamed, without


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


class TrainerCommon(Common):
    orders: list[RetireOrder]

    @staticmethod
    def from_version_1(old: Json) -> Json:
        return Common.from_version_1(old) | {"orders": []}


def _learned_of(of: room.TrainerRoom) -> object:
    return warm.unclaimed(from_part(Rebuilding, to_part(Rebuilding, of.rebuilding), of.recipe))


FORMAT = RoleFormat(TrainerCommon, TrainerRoom, Rebuilding, _learned_of)
