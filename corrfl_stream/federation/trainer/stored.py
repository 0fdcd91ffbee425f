"""What is stored of the trainer."""

from pydantic import Field

from corrfl_stream.federation.trainer import room, warm
from corrfl_stream.federation.trainer.stored_averager import RoomBesideRebuilding, TrainerCommon
from corrfl_stream.learning.rebuild.stored_corrfl import Rebuilding
from corrfl_stream.roles.saving import RoleFormat, from_part
from corrfl_stream.storage.model import Json, renamed, without
from corrfl_stream.storage.parts import to_part


class TrainerRoom(RoomBesideRebuilding, twin=room.TrainerRoom, not_stored=("recipe",)):
    learned: Rebuilding = Field(validation_alias="rebuilding")

    @staticmethod
    def from_version_1(old: Json) -> Json:
        return renamed(without(old, "recipe"), merge="watermarks", rebuilding="learned")


def _learned_of(of: room.TrainerRoom) -> object:
    return warm.unclaimed(from_part(Rebuilding, to_part(Rebuilding, of.rebuilding), of.recipe))


FORMAT = RoleFormat(TrainerCommon, TrainerRoom, Rebuilding, _learned_of)
