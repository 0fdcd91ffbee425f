"""What a site stores of a room's controller."""

from corrfl_stream.state.air import AirState
from corrfl_stream.state.core import Retired
from corrfl_stream.state.sharing import Rounds
from corrfl_stream.state.stored import Stored


class SiteAir(Stored):
    state: AirState
    rounds: Rounds
    retired: Retired
