"""A site and a backtest give the same outlooks for the same readings."""

import json
from collections import defaultdict

import numpy as np
import pytest

from corrfl_producers.room import NO_LABELS, Room, Series
from corrfl_schemas import topics
from corrfl_schemas.blocks import Labels, Readings
from corrfl_stream.compiled import use_compiler
from corrfl_stream.offline.backtest import Backtest
from corrfl_stream.settings.outlook import Ventilation
from corrfl_stream.trust.labels import label_room
from testbed.rooms import logged
from testbed.site_stand import LAB, QUICK, START, Stand

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("uncompiled")]

VENTILATION = Ventilation(threshold=950, timezone="Europe/Helsinki")


def series(name, channels, rows):
    values = np.array([[row.get(channel, np.nan) for channel in channels] for row in rows.values()])
    return Series(name, channels, np.array(list(rows)), values)


def room_of(name, heard):
    nodes = [
        series(node, tuple(sorted(set().union(*rows.values()))), rows) for node, rows in sorted(heard.items())
    ]
    labels = label_room(name, nodes).labels if "air" in heard else NO_LABELS
    return Room(name, tuple(nodes), labels, timezone=VENTILATION.timezone)


def lived(folder, sensors, lives):
    """By room, the outlooks of a site that is killed after each life, once they are seen to be a backtest's.

    A life is its minutes, and the topics that stay silent.
    """
    heard, published = defaultdict(lambda: defaultdict(dict)), defaultdict(list)

    def listen(stand):
        receive = stand.site.receive

        def note(messages):
            sensors = {block.room: block.sensors for block in messages if isinstance(block, Labels)}
            for block in (block for block in messages if isinstance(block, Readings) and block.channels):
                values = dict(zip(block.channels, block.values[0], strict=True))
                if "co2" in values:
                    values["co2"] = sensors[block.room][block.node][0]  # As it was measured, and not held.
                heard[block.room][block.node][block.minutes[0]] = values
            return receive(messages)

        stand.site.receive = note
        return stand

    use_compiler(False)  # The site runs as it does in a building, and the backtest compiled.
    minute = START
    for minutes, silent in lives:
        stand = listen(Stand(folder, minute, sensors, ventilation=VENTILATION)).run(minutes, but=silent).die()
        minute = stand.minute
        for name in stand.rooms:
            published[name] += stand.outlooks(name)

    use_compiler()
    rooms = [room_of(name, own) for name, own in heard.items()]
    log = logged(Backtest(rooms, QUICK, ventilation=VENTILATION))
    expected = [json.loads(value) for _, value in log[topics.OUTLOOK]]
    for name, outlooks in published.items():
        assert outlooks == [outlook for outlook in expected if outlook["room"] == name]
    return published


def test_through_a_dead_sensor_a_late_device_and_kills(tmp_path):
    published = lived(tmp_path, LAB, ((50, ["lab/door"]), (330, []), (120, ["lab/air"]), (100, [])))["lab"]
    assert len(published) == 600 and {outlook["ventilate"] for outlook in published} == {True, False}
    assert {"measured", "estimated"} <= {outlook["basis"] for outlook in published}


def test_where_one_room_teaches_another_that_has_no_co2_sensor(tmp_path):
    # One kill falls between a room's question and the minute at which the answer takes effect.
    published = lived(tmp_path, f"{LAB},hall=hall/desk", ((1900, []), (262, []), (400, [])))["hall"]
    assert [published[minute]["basis"] for minute in (0, 2164, 2165)] == ["none", "none", "borrowed"]
    assert len({outlook["ahead"][0]["co2"] for outlook in published[2165:]}) > 20
