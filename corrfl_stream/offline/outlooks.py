"""The outlook alone over a room's history, which takes a small part of a whole backtest's time."""

from collections.abc import Sequence

from corrfl_producers.replay import CO2_SENSOR, Replayer, roster_of, sources
from corrfl_producers.room import Room
from corrfl_schemas.control import OutageOrder
from corrfl_schemas.messages import Message
from corrfl_schemas.outlook import OutlookReport, Outlooks
from corrfl_stream.learning.recipe import Recipe
from corrfl_stream.roles.core.timing import Timeouts
from corrfl_stream.roles.outlook.role import OutlookMaker
from corrfl_stream.settings.outlook import Ventilation

BATCH_MIN = 7 * 1440


def outlook_of(
    room: Room,
    ventilation: Ventilation | None = None,
    co2_lost: Sequence[tuple[int, int]] = (),
    until: int | None = None,
) -> tuple[Outlooks, OutlookReport]:
    """Its outlooks before the minute `until`, and the report at that time.

    `co2_lost` has the first minute and the end of each stretch in which the CO₂ sensor is dead.
    """
    role = OutlookMaker(Recipe(), Timeouts(), (ventilation or Ventilation()).choices([room]))
    orders = [OutageOrder(room=room.name, group=CO2_SENSOR, start=start, end=end) for start, end in co2_lost]
    replayers = [Replayer([room], source, orders=orders) for source in sources([room])]
    length_min = min(until or room.end, room.end) - room.start
    out = role.step([roster_of(room, speed=None)], now_s=0, caught_up=False)
    for played_min in range(0, length_min, BATCH_MIN):
        until_min = min(played_min + BATCH_MIN, length_min)
        batch: list[Message] = [block for replayer in replayers for block in replayer.play(until_min)]
        out += role.step(batch, now_s=0, caught_up=False)
    (report,) = role.reports()
    assert isinstance(report, OutlookReport)
    return Outlooks.joined([message for message in out if isinstance(message, Outlooks)]), report
