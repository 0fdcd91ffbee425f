"""A site runs the kernels as plain Python, and Kafka's services run them compiled."""

import pytest

from corrfl_schemas import topics
from corrfl_stream.compiled import use_compiler
from corrfl_stream.federation.trainer.averager import Averager
from corrfl_stream.settings.learning import Learning
from testbed.live_building import Building


def published(preset):
    learning = Learning(preset=preset, mdf=1, cycle=32)
    building = Building(learning=learning, outlook=False, server=Averager).run(50)
    silent = building.devices.pop("c")
    building.run(15).add(silent)
    log = building.run(25).world.log()
    return {topic: log[topic] for topic in (topics.FORECASTS, topics.WEIGHTS, topics.ROOM_FORECASTS)}


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_forecasts_and_weights_are_the_same_to_the_last_bit(uncompiled, preset):
    plain = published(preset)
    use_compiler()
    assert published(preset) == plain and len(plain[topics.ROOM_FORECASTS]) == 90
