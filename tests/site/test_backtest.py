"""A site and a backtest give the same outlooks for the same readings."""

import json
from collections import defaultdict

import numpy as np
import pytest

from corrfl_producers.room import Room, Series
from corrfl_schemas import topics
from corrfl_schemas.blocks import Labels, Readings
from corrfl_stream.offline.backtest import Backtest
from corrfl_stream.settings.outlook import Ventilation
from tests.rooms import logged
from tests.site.stand import QUICK, START, Stand

VENTILATION = Ventilation(threshold=950, timezone="Europe/Helsinki")


def series(name, channels, rows):
    values = np.array([[row.get(channel, np.nan) for channel in channels] for row in rows.values()])
    return Series(name, channels, np.array(list(rows)), values)


@pytest.mark.slow
def test_through_a_dead_sensor_a_late_device_and_kills(tmp_path):
    heard, published = defaultdict(dict), []

    def listen(stand):
        receive = stand.site.receive

        def note(messages):
            for block in messages:
                if isinstance(block, Readings) and block.channels:
                    heard[block.node][block.minutes[0]] = dict(
                        zip(block.channels, block.values[0], strict=True)
                    )
                elif isinstance(block, Labels) and not np.isnan(block.co2[0]):
                    heard["labels"][block.minutes[0]] = {"co2": block.co2[0]}
            receive(messages)

        stand.site.receive = note
        return stand

    minute = START
    for minutes, silent in ((50, ["lab/door"]), (330, []), (120, ["lab/air"]), (100, [])):
        stand = listen(Stand(tmp_path, minute, ventilation=VENTILATION)).run(minutes, but=silent).die()
        minute, published = stand.minute, published + stand.outlooks()

    labels = series("labels", ("co2",), heard.pop("labels"))
    nodes = [
        series(node, tuple(sorted(set().union(*rows.values()))), rows) for node, rows in sorted(heard.items())
    ]
    room = Room("lab", tuple(nodes), labels, timezone=VENTILATION.timezone)
    log = logged(Backtest([room], QUICK, ventilation=VENTILATION))
    assert published == [json.loads(value) for _, value in log[topics.OUTLOOK]]
    assert len(published) == 600 and {outlook["ventilate"] for outlook in published} == {True, False}
    assert {"measured", "estimated"} <= {outlook["basis"] for outlook in published}
