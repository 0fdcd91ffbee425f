"""What is stored of a site's averager. It is apart from `stored.py`, which adds to it and loads torch."""

from pydantic import Field

from corrfl_schemas.control import RetireOrder, Roster
from corrfl_schemas.scores import Outage
from corrfl_stream.federation.membership.stored import Announcer, Liveness
from corrfl_stream.federation.trainer import group, room
from corrfl_stream.learning.rebuild.stored import Columns, PeerRebuilding
from corrfl_stream.roles.core.stored import Common, Link, Watermarks, WeightsRecord
from corrfl_stream.roles.saving import RoleFormat
from corrfl_stream.storage.arrays import Weights
from corrfl_stream.storage.model import Json, Stored


class NodeUplink(Stored, twin=group.NodeUplink):
    link: Link
    time: int
    accepted: Weights | None
    accepted_time: int


class TrainerGroup(Stored, twin=group.TrainerGroup):
    room: str
    name: str
    columns: Columns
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
    passed_on_time: int

    @staticmethod
    def from_version_2(old: Json) -> Json:
        return old | {"passed_on_time": 0}


class RoomBesideRebuilding(Stored):
    roster: Roster
    watermarks: Watermarks
    members: dict[str, TrainerGroup] = Field(validation_alias="groups")
    liveness: Liveness
    announcer: Announcer
    records: list[WeightsRecord]
    hearings: list[tuple[int, str, bool]] = Field(validation_alias="timeouts")


class AveragerRoom(RoomBesideRebuilding, twin=room.TrainerRoom, not_stored=("recipe",)):
    rebuilding: PeerRebuilding

    @staticmethod
    def from_version_2(old: Json) -> Json:
        return old | {"rebuilding": {"progress": {}, "outages": {}, "returning": {}, "observed_min": 0}}


class TrainerCommon(Common):
    orders: list[RetireOrder]

    @staticmethod
    def from_version_1(old: Json) -> Json:
        return Common.from_version_1(old) | {"orders": []}


FORMAT = RoleFormat(TrainerCommon, AveragerRoom)
