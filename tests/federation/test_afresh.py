"""Starting to learn afresh under another shape, with the roles restarted one after another."""

from dataclasses import replace

import pytest

from corrfl_schemas import topics
from corrfl_schemas.control import OutageOrder
from corrfl_stream.federation.afresh import start_afresh
from testbed.rooms import START, small_room
from testbed.world import World


@pytest.mark.parametrize("shape", [{"horizon_min": 10}, {"preset": "paper"}])
def test_rooms_go_on_without_a_false_event_and_an_outage_still_ends(shape):
    order = OutageOrder(room="lab", group="m3", start=START + 100, end=START + 300)
    world = World([small_room(500)], orders=[order], referee=False).run(20)
    for name in (name for name in world.processes if name != "outlook"):
        process = world.processes[name]
        new = process.make()
        new.recipe = replace(new.recipe, **shape)
        start_afresh(process.role, new, process.clock.now_s)
        process.role = new
        world.run(1)
    world.finish()
    assert world.events() == [("group_missing", "m3"), ("group_back", "m3")]
    made = [forecast for forecast in world.messages(topics.ROOM_FORECASTS) if forecast.time >= START + 220]
    assert [forecast.time - START for forecast in made] == list(range(220, 500))
    assert (made[-1].sources, made[-1].horizon_min) == (("m1", "m2", "m3"), shape.get("horizon_min", 5))
    (report,) = [r for r in world.processes["trainer"].role.reports() if r.kind == "trainer"]
    assert {group.state for group in report.groups.values()} == {"up"}
