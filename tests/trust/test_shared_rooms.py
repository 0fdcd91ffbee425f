"""Real sensors that are sound."""

import numpy as np
import pytest

from benchmarks.sensors import failovers, set_aside, stuck_days
from corrfl_producers.labels import label_room
from corrfl_producers.load import load_rooms
from corrfl_producers.trust.panel import LabelScreen


@pytest.mark.parametrize("folder", ["rooms", "building", "classrooms"])
def test_no_plausible_reading_of_a_sound_sensor_is_set_aside(shared_data, folder):
    for room in load_rooms(shared_data / folder):
        (node,) = (node for node in room.nodes if "co2" in node.channels)
        co2 = node.values[:, node.channels.index("co2")]
        np.testing.assert_array_equal(room.labels.minutes, node.minutes[co2 >= 150])
        np.testing.assert_array_equal(room.labels.values[:, 0], co2[co2 >= 150])
        labels = np.full(room.end - room.start, np.nan)
        labels[room.labels.minutes - room.start] = room.labels.values[:, 0]
        np.testing.assert_array_equal(LabelScreen().keep(room.start, labels), labels)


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
