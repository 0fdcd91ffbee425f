"""What the bridge stores to choose its labels by."""

from corrfl_schemas.control import RetireOrder
from corrfl_stream.state.core import Retired
from corrfl_stream.state.stored import Stored
from corrfl_stream.state.trust import Panel


class Labeller(Stored):
    panels: dict[str, Panel]
    retired: Retired
    orders: dict[str, list[RetireOrder]]
