"""What is stored of the rounds of sharing, and of the sharer."""

from corrfl_schemas.sharing import Replayed, SharedWeights
from corrfl_stream.air.sharing.stored import Table
from corrfl_stream.roles.core.stored import Common
from corrfl_stream.roles.saving import RoleFormat
from corrfl_stream.roles.sharing import pool, rounds
from corrfl_stream.storage.model import Stored


class Rounds(Stored, twin=rounds.Rounds):
    next_at: int
    answer: SharedWeights | None
    awaited_at: int | None
    waiting_since_s: float | None
    gave_up: bool


class Member(Stored, twin=pool.Member):
    time: int
    asks: bool
    replayed: Replayed | None
    unanswered: bool
    tables: list[tuple[int, Table | None]]


class Pool(Stored, twin=pool.Pool):
    members: dict[str, Member]


class Sharer(Common):
    pools: dict[str, Pool]


FORMAT = RoleFormat(Sharer, Stored)
