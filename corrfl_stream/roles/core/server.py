"""What the trainer and the combiner share: both wait on the workers."""

from typing import Protocol, TypeVar

from corrfl_schemas.liveness import Handover
from corrfl_stream.roles.core.failures import RoomState
from corrfl_stream.roles.core.role import Role
from corrfl_stream.roles.core.timing import Moment
from corrfl_stream.roles.core.watermarks import Watermarks


class ServerRoom(RoomState, Protocol):
    watermarks: Watermarks


Room = TypeVar("Room", bound=ServerRoom)


class Server(Role[Room]):
    def _on_worker_handover(self, handover: Handover, moment: Moment) -> None:
        for room in self.rooms.values():
            room.watermarks.excuse(handover, moment.now_s)
