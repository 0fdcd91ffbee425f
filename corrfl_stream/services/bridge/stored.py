"""What the bridge stores to choose its labels by."""

from corrfl_schemas.control import RetireOrder
from corrfl_stream.roles.core.stored import Retired
from corrfl_stream.storage.model import Stored
from corrfl_stream.trust.stored import Panel


class Labeller(Stored):
    panels: dict[str, Panel]
    retired: Retired
    orders: dict[str, list[RetireOrder]]
