"""A live room follows its devices: their intervals, their channels, and their coming and going."""

import numpy as np
import pytest

from corrfl_schemas import topics
from corrfl_schemas.limits import MAX_GROUPS, MAX_NODES
from corrfl_stream.federation.trainer.averager import Averager
from corrfl_stream.roles.saving import carry_over
from corrfl_stream.settings.learning import Learning
from testbed.live_building import Building, Device, usual_devices
from testbed.rooms import START


def lacking(building, start, stop):
    return sorted(set(range(start, stop)) - set(building.forecast_minutes()))


def test_a_sensor_that_slows_to_ten_minutes_is_followed_and_so_is_its_return():
    building = Building().run(31)
    building.devices["air"].every_min = 10
    assert lacking(building.run(132), 0, 160) == [*range(36, 40), *range(46, 50)]
    roster = building.room("trainer").roster
    assert (roster.label_interval_min, roster.listing("air").interval_min) == (10, 10)
    assert not [event for event in building.events() if event.time > START + 55]
    building.devices["air"].every_min = 1
    assert building.run(12).room("worker").roster.label_interval_min == 1
    assert [e.node for e in building.events("node_changed")] == ["air", "air"]


def test_a_new_interval_is_told_again_if_a_crash_swallowed_the_word():
    building = Building([Device("air", ("co2",), labels=True)]).run(31)
    building.devices["air"].every_min = 10
    building.run(19).send_what_is_due()
    building.world.processes["worker"].turn(crash="after")
    building.world.processes["worker"].restart()
    building.world.wait(70)
    assert building.room("trainer").roster.label_interval_min == 10


def test_a_sensor_that_returns_is_not_outrun_by_a_topic_that_is_read_sooner():
    building = Building().run(20)
    air, world = building.devices.pop("air"), building.world
    building.run(10).add(air)
    building.send_what_is_due()
    worker = world.processes["worker"]
    labels_unread = iter([topic == topics.LABELS for topic in worker.offsets])
    worker.turn(lambda start, end: start if next(labels_unread) else end)
    world.wait(20)
    last = world.messages(topics.ROOM_FORECASTS)[-1]
    assert (last.time, last.sources) == (START + 30, ("m1", "m2", "m3"))


def test_a_ten_minute_sensor_that_is_installed_after_the_rest_gives_every_forecast():
    building = Building(usual_devices()[:3]).run(30)
    building.add(Device("air", ("co2",), every_min=10, labels=True))
    assert lacking(building.run(123), 50, 150) == []


def test_the_forecasts_of_a_lone_ten_minute_sensor_do_not_wait_for_its_next_reading():
    building = Building([Device("air", ("co2",), every_min=10, labels=True)]).run(21)
    for _ in range(30):
        assert building.run(1).forecast_minutes()[-1] >= building.minute - 5
    assert building.forecast_minutes() == list(range(51))


def test_a_gap_or_two_does_not_change_an_interval():
    building = Building().run(20)
    air = building.devices.pop("air")
    for gap_min in (12, 1, 30, 4):
        building.send(air, building.run(gap_min).minute)
    building.add(air)
    assert building.run(5).room("trainer").roster.revision == 1


@pytest.mark.parametrize("workers", [(None,), ("m1", "m2", "m3")])
def test_a_node_that_gains_a_channel_uses_it_and_keeps_what_it_learned(workers):
    building = Building(workers=workers).run(100)
    building.devices["air"].channels = ("co2", "humidity", "temperature")
    building.run(20)
    assert building.groups() == {"m1": ["a", "b"], "m2": ["c"], "m4": ["air"]}
    room = building.room("worker-m3" if workers[0] else "worker")
    learner = room.groups["m4"].cohort.learners["air"]
    assert learner.batches == (120 - 5) // 8
    assert np.abs(learner.weights.reshape(-1, 16)[4:8]).max() > 0
    made = [f.time - START for f in building.world.messages(topics.FORECASTS) if f.node == "air"]
    assert made == list(range(120))
    assert sorted(e.kind for e in building.events()) == ["group_joined", "node_changed"]
    assert building.world.reasons() == []


def test_a_node_that_loses_a_channel_goes_on_and_in_the_end_joins_those_that_are_like_it():
    devices = usual_devices()
    for device in devices:
        device.every_min = 30
    building = Building(devices).run(300, step_min=30)
    building.devices["b"].channels = ("temperature",)
    building.run(1800, step_min=30)
    assert building.groups() == {"m1": ["a"], "m2": ["b", "c"], "m3": ["air"]}
    made = [f.time - START for f in building.world.messages(topics.FORECASTS) if f.node == "b"]
    assert made == list(range(2099))


def test_the_only_device_of_a_room_changes_all_its_channels_but_one_and_misses_nothing():
    building = Building([Device("air", ("co2",), labels=True)]).run(10)
    for channel in ("pm25", "voc", "noise"):
        building.devices["air"].channels = ("co2", channel)
        building.run(6)
    assert building.forecast_minutes() == list(range(28))
    assert building.groups() == {"m4": ["air"]}


@pytest.mark.parametrize(("every_min", "first"), [(1, 3), (10, 21)])
def test_one_test_reading_delays_no_new_room(every_min, first):
    devices = usual_devices()
    for device in devices:
        device.every_min = every_min
    building = Building(devices)
    building.send(Device("test", ("light",)), 0)
    assert building.run(first).forecast_minutes() == list(range(first))
    assert building.groups() == {"m1": ["a", "b"], "m2": ["c"], "m3": ["air"]}
    assert building.run(400, step_min=10).world.reasons()[0].endswith("within 6 hours: test")


def test_a_retired_node_goes_with_its_group_and_stays_out_until_that_is_undone():
    building = Building().run(60).retire("c").run(20)
    assert building.groups() == {"m1": ["a", "b"], "m3": ["air"]}
    assert [(e.kind, e.node) for e in building.events()] == [("node_retired", "c")]
    assert set(building.world.reasons()) == {
        "c still sends, but was retired; `corrfl retire --undo` lets it join again"
    }
    assert [group.group for group in building.room("worker").current_models().groups] == ["m1", "m3"]
    assert building.retire("c", undo=True).run(5).groups()["m4"] == ["c"]
    assert building.learner("c").batches >= 6
    assert building.forecast_minutes() == list(range(85))


def test_retiring_a_missing_group_ends_its_rebuilding():
    building = Building().run(80)
    del building.devices["c"]
    rebuilt = len(
        [m for m in building.run(40).retire("c").run(1).world.messages(topics.MODELS) if m.group == "m2"]
    )
    assert len([m for m in building.run(40).world.messages(topics.MODELS) if m.group == "m2"]) == rebuilt > 4
    assert list(building.world.ledger().rooms["lab"].trainer.groups) == ["m1", "m3"]


def test_a_retired_room_leaves_nothing_and_its_name_can_start_a_new_one():
    building = Building().run(60).retire().run(10)
    assert [event.kind for event in building.events()] == ["room_retired"]
    for process in building.world.processes.values():
        assert not process.role.rooms
        assert not process.role.pending.rooms
    assert building.retire(undo=True).run(10).forecast_minutes() == [*range(60), *range(70, 80)]
    assert building.learner("a").batches == 0


def test_a_room_that_loses_every_node_goes_on_with_the_next():
    building = Building([Device("air", ("co2",), labels=True)]).run(60).retire("air").run(5)
    assert building.groups() == {}
    building.devices = {"new": Device("new", ("co2",), labels=True)}
    assert lacking(building.run(10), 68, 75) == []
    assert building.learner("new").batches >= 6


def test_a_replacement_starts_from_its_groups_weights():
    building = Building().run(100)
    learned = building.learner("c").weights
    del building.devices["c"]
    building.retire("c").run(5).add(Device("c2", ("temperature",)))
    assert np.array_equal(building.run(4).learner("c2").weights, learned)


@pytest.mark.parametrize("alone", [True, False])
def test_a_node_that_is_silent_for_30_days_retires_and_rejoins_if_it_speaks(alone):
    devices = usual_devices()
    for device in devices:
        device.every_min = 60
    building = Building(devices, Learning(mdf=1000)).run(600, step_min=60)
    all_devices = dict(building.devices)
    building.devices = {name: d for name, d in all_devices.items() if alone and name != "c"}
    assert "m2" in building.run(29 * 1440, step_min=120).groups()
    assert "m2" not in building.run(2 * 1440, step_min=120).groups()
    assert {e.node for e in building.events("node_retired")} == ({"c"} if alone else set(all_devices))
    building.devices = all_devices
    assert ["c"] in building.run(240, step_min=60).groups().values()


def test_a_month_without_the_services_retires_nobody():
    building = Building([*usual_devices(), Device("slow", ("light",), every_min=10)]).run(41)
    building.minute += 31 * 1440
    building.world.unix_s += 31 * 86_400
    assert building.run(40).events("node_retired") == []


def replace_all(building, generation, **changes):
    building.devices = {f"{d.name.partition('-')[0]}-{generation:03}": d for d in building.devices.values()}
    for name, device in building.devices.items():
        vars(device).update(name=name, **changes)


def test_devices_that_are_replaced_and_never_retired_give_way_to_the_new_ones():
    building = Building().run(5)
    for generation in range(18):
        replace_all(building, generation)
        building.run(5)
    assert sum(map(len, building.groups().values())) == MAX_NODES
    assert lacking(building, 0, 92) == building.world.reasons() == []
    assert [e.node for e in building.events("node_retired")][:4] == ["a", "b", "c", "air"]


def test_groups_that_are_left_behind_give_way_to_new_ones():
    building = Building([Device("air", ("co2",), labels=True), Device("x", ("gas",))]).run(5)
    for generation in range(10):
        building.devices["x"] = Device(f"x{generation}", (f"gas{generation}",))
        building.run(6)
    assert len(building.groups()) == MAX_GROUPS
    assert building.groups()["m12"] == ["x9"]


@pytest.mark.slow
def test_a_room_that_replaces_every_device_a_hundred_times_keeps_the_same_size_of_state():
    building, sizes = Building().run(16), []
    for generation in range(100):
        old = list(building.devices)
        replace_all(building, generation)
        # One kind of device is new each time, so that groups come and go too.
        building.devices[f"c-{generation:03}"].channels = (f"gas{generation:03}",)
        building.run(4)
        for node in old:
            building.retire(node)
        building.run(12)
        sizes += [building.state_bytes()] if generation in (39, 99) else []
    assert list(building.groups()) == ["m1", "m3", "m103"]
    assert building.forecast_minutes() == list(range(1616))
    for role, size in sizes[0].items():
        assert sizes[1][role] < 1.05 * size, role


def test_a_node_keeps_its_weights_if_its_new_group_falls_silent_before_it_has_dispatched():
    building = Building(learning=Learning(mdf=10)).run(90)
    building.devices["c"].channels = ("light", "temperature")
    learned = building.run(5).learner("c").weights
    device = building.devices.pop("c")
    building.run(70).add(device)
    assert np.abs(building.run(1).learner("c").weights - learned).max() < 0.02


def test_without_an_autoencoder_a_room_is_still_listed_averaged_and_watched():
    plain, whole = Building(server=Averager), Building()
    for building in (plain, whole):
        c = building.run(100).devices.pop("c")
        building.run(30).add(c)
        process = building.world.processes["averager" if building is plain else "trainer"]
        process.checkpoint()
        process.restart()
        building.run(10)
    assert plain.events() == whole.events() != []
    assert np.array_equal(plain.learner("a").weights, whole.learner("a").weights)
    assert plain.forecast_minutes() == list(range(140))
    assert not plain.world.ledger().rooms["lab"].trainer.rebuilds


def test_settings_that_leave_the_models_shape_may_change_at_a_restart():
    building = Building().run(70)
    changed = Building(
        learning=Learning(mdf=2, cycle=48, warmup=10, method="corrfl", seed=3, encoding="exact")
    )
    for name, process in building.world.processes.items():
        carry_over(process.role, new := changed.world.processes[name].role)
        process.role = new
    assert building.run(100).forecast_minutes() == list(range(170))
    assert building.learner("a").batches == (170 - 5) // 8
    assert {(record.time - START) % 16 for record in building.world.messages(topics.WEIGHTS)[-12:]} == {0}
    assert building.events() == building.world.reasons() == []
