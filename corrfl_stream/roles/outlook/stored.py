"""What is stored of the outlook role."""

from typing import Annotated

from corrfl_schemas.control import Roster
from corrfl_schemas.outlook import Outlook
from corrfl_stream.air.stored import AirState, LearnedAir
from corrfl_stream.roles.core.stored import Common, Inbox, Watermarks
from corrfl_stream.roles.outlook import arrivals, room, wall_clock
from corrfl_stream.roles.saving import RoleFormat
from corrfl_stream.roles.sharing import stored as sharing
from corrfl_stream.storage.arrays import Array, Layout
from corrfl_stream.storage.model import Arrays, Json, Stored, without
from corrfl_stream.trust.sensor import BARE_LABELS


class Arrivals(Stored, twin=arrivals.Arrivals):
    """A node's columns are the CHANNELS of `air/stored.py`."""

    inbox: Inbox
    newest: int
    late: tuple[int, Annotated[Array, Layout("float64", "columns")]] | None


class Co2Input(Stored, twin=arrivals.Co2Input):
    arrivals: Arrivals
    columns: list[str]
    listed: list[str]
    relisted: dict[int, list[str]]


class ClockFollower(Stored, twin=wall_clock.ClockFollower):
    behind_min: int
    since_s: float


class OutlookRoom(Stored, twin=room.OutlookRoom):
    roster: Roster
    watermarks: Watermarks
    air: AirState
    rounds: sharing.Rounds
    co2: Co2Input
    devices: dict[str, Arrivals]
    pace: ClockFollower
    opened_s: float | None
    last_input: int
    latest: Outlook | None

    @staticmethod
    def from_version_2(old: Json, arrays: Arrays) -> Json:
        labelled = [BARE_LABELS] if old["labels"]["newest"] else []
        return without(old, "estimator", "warner", "clock", "borrower", "watch", "labels") | {
            "air": AirState.after_version_2(old, arrays),
            "co2": {"arrivals": old["labels"], "columns": [BARE_LABELS], "listed": labelled, "relisted": {}},
            "devices": {node: device["arrivals"] for node, device in old["devices"].items()},
        }


FORMAT = RoleFormat(Common, OutlookRoom, LearnedAir, lambda room: room.air.learned)
