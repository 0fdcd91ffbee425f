"""What the bridge stores to choose its labels by."""

from pydantic import Field

from corrfl_schemas.control import RetireOrder
from corrfl_stream.roles.core.stored import Retired
from corrfl_stream.storage.model import Stored
from corrfl_stream.trust.stored import SensorSelector


class Labeller(Stored):
    panels: dict[str, SensorSelector] = Field(validation_alias="selectors")
    retired: Retired
    orders: dict[str, list[RetireOrder]]
