"""All of this is simulated."""

import pytest

from testbed import air_simulation as simulation
from testbed.failed_sensor import trials
from testbed.plants import DAY, counted, only, play, sleepers, stepping
from testbed.wired_room import TRAINED, trained


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_rooms_with_failing_sensors_and_restarts_are_aired(tmp_path, seed):
    assert simulation.run(seed, tmp_path) == []


def test_the_checker_finds_a_fan_that_goes_by_the_estimate_alone():
    room, lab = trained()

    def by_the_estimate(minute, said):
        outlook = stepping(lab)(minute, said)
        return outlook.model_copy(update={"ventilate": outlook.ahead[0].co2 >= 1000})

    outlooks = play(room, by_the_estimate, TRAINED + DAY, only("door"))
    assert "stuffy with its fan off" in next(simulation.faults_of(room, outlooks, simulation.NOTICED_MIN))


@pytest.mark.slow
@pytest.mark.parametrize(("plant", "crowd"), [("classroom", "study"), ("slow", "lecture"), ("bedroom", None)])
def test_after_two_weeks_with_a_fan_a_failed_sensor_leaves_the_air_fresh(shared_data, plant, crowd):
    for row in trials(plant, counted(shared_data / "crowds" / f"{crowd}.csv") if crowd else sleepers(seed=2)):
        assert row["stuffy"] <= (0.05 if row["fault"] == "dead" else 0.1), row
        assert row["fan"] <= 0.7 and (not crowd or row["weekend fan"] < 0.1), row
        assert row["in band"] > 0.7 and row["within it"] > 0.7, row
