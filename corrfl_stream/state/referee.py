"""What is stored of the referee."""

from corrfl_schemas.control import Roster
from corrfl_schemas.scores import Outage
from corrfl_stream.roles.referee import outage_score, role
from corrfl_stream.roles.worker import cohort
from corrfl_stream.state.arrays import Weights
from corrfl_stream.state.core import Common, Scorecard
from corrfl_stream.state.forecast import NodeLearner
from corrfl_stream.state.roles import RoleFormat
from corrfl_stream.state.stored import Json, Stored, without


class Shadow(Stored, twin=cohort.Cohort):
    learners: dict[str, NodeLearner]
    dispatched_batches: dict[str, int]
    averaged: dict[str, Weights]


class Trial(Stored, twin=outage_score.Trial):
    room: str
    outage: Outage
    models: dict[str, Weights]
    coming: list[tuple[int, dict[str, Weights]]]
    card: Scorecard
    newest_ppm: dict[str, float]


class RefereeRoom(Stored, twin=role.RefereeRoom, not_stored=("recipe",)):
    roster: Roster
    closed: int
    told: int
    shadows: dict[str, Shadow]
    averaged: dict[str, dict[str, Weights]]
    trials: list[Trial]

    @staticmethod
    def from_version_1(old: Json) -> Json:
        shadows = {g: s | {"averaged": old["averaged"].get(g, {})} for g, s in old["shadows"].items()}
        return without(old, "recipe") | {"shadows": shadows}


FORMAT = RoleFormat(Common, RefereeRoom)
