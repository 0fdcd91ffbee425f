"""What a site stores of a room's controller."""

from corrfl_stream.air.stored import AirState
from corrfl_stream.roles.core.stored import Retired
from corrfl_stream.roles.sharing.stored import Rounds
from corrfl_stream.storage.model import Stored


class SiteAir(Stored):
    state: AirState
    rounds: Rounds
    retired: Retired
