"""What is stored of the combiner."""

from corrfl_schemas.control import Roster
from corrfl_stream.roles.combiner import role
from corrfl_stream.state.core import Announcer, Common, Inbox, LiveScorecard, Watermarks
from corrfl_stream.state.forecast import Ensemble
from corrfl_stream.state.roles import RoleFormat
from corrfl_stream.state.stored import Json, Stored, renamed, without


class CombinerRoom(Stored, twin=role.CombinerRoom, not_stored=("recipe",)):
    roster: Roster
    watermarks: Watermarks
    ensemble: Ensemble
    scorecard: LiveScorecard
    labels: Inbox
    nodes: dict[str, Inbox]
    announcer: Announcer
    last_label: tuple[int, float] | None
    labels_up: bool
    newest_ppm: float | None

    @staticmethod
    def from_version_1(old: Json) -> Json:
        return renamed(without(old, "recipe"), merge="watermarks")


FORMAT = RoleFormat(Common, CombinerRoom)
