"""Real sensors that are sound."""

import numpy as np
import pytest

from corrfl_stream.load import load_rooms
from corrfl_stream.trust.labels import label_room
from testbed.sensor_faults import failovers, set_aside, stuck_days


@pytest.mark.parametrize("folder", ["rooms", "building", "classrooms"])
def test_of_a_sound_sensors_plausible_readings_only_a_few_spikes_are_set_aside(shared_data, folder):
    for room in load_rooms(shared_data / folder):
        (node,) = (node for node in room.nodes if "co2" in node.channels)
        co2 = node.values[:, node.channels.index("co2")]
        kept = np.isin(node.minutes, room.labels.minutes)
        dropped = np.flatnonzero(~kept & (co2 >= 150))
        assert len(dropped) <= len(co2) / 2000
        assert all(co2[row] > co2[:row][kept[:row]][-1] + 200 for row in dropped)
        added = room.labels.values[:, 0] - co2[kept]
        assert added.min() >= 0 and added.any() == (np.percentile(co2, 2) < 295)


def test_a_spare_that_reads_145_ppm_low_takes_over_without_that_jump(shared_data):
    room = load_rooms(shared_data / "two-sensors")[0]
    assert set_aside(room)[1] == 0
    errors = failovers(room).mean()
    assert errors["first label", "as read"] > 140
    assert errors["first label", "ours"] < 25 and errors["first day", "ours"] < 40
    (remark,) = (r.what for r in label_room(room.name, room.nodes).remarks if "than air" in r.what)
    assert 135 < int(remark.split()[3]) < 165


@pytest.mark.slow
def test_with_a_sensor_stuck_for_a_day_the_outlook_has_under_half_the_error_of_believing_it(shared_data):
    table = stuck_days(load_rooms(shared_data / "building"))
    assert table.loc["busier half", "ratio"] <= 0.5
    assert table.loc["all", "found within an hour"] == "84 of 84"
