"""Real sensors that are sound."""

import numpy as np
import pytest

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
