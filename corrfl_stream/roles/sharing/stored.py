"""What is stored of the rounds of sharing, and of the sharer."""

from pydantic import Field

from corrfl_schemas.sharing import Replayed, SharedWeights
from corrfl_stream.air.stored import Table
from corrfl_stream.roles.core.stored import Common
from corrfl_stream.roles.saving import RoleFormat
from corrfl_stream.roles.sharing import rounds, weight_store
from corrfl_stream.storage.model import Stored


class Rounds(Stored, twin=rounds.Rounds):
    next_at: int
    answer: SharedWeights | None
    awaited_at: int | None
    waiting_since_s: float | None
    gave_up: bool


class Contributor(Stored, twin=weight_store.Contributor):
    time: int
    asks: bool
    replayed: Replayed | None
    unanswered: bool
    tables: list[tuple[int, Table | None]]


class WeightStore(Stored, twin=weight_store.WeightStore):
    members: dict[str, Contributor] = Field(validation_alias="rooms")


class Sharer(Common):
    pools: dict[str, WeightStore]


FORMAT = RoleFormat(Sharer, Stored)
