import pytest

from corrfl_schemas.control import Group, Roster
from corrfl_stream.roles.core.timing import Moment, Timeouts
from corrfl_stream.roles.core.watermarks import Watermarks


@pytest.mark.parametrize(
    ("timeouts", "fast_s", "slow_s"),
    [
        (Timeouts(), 180, 900),
        (Timeouts(8), 8, 8),
        (Timeouts(None, {"slow": 5}), 180, 5),
        (Timeouts(None, {"slow": 2000}), 180, 2000),
        (Timeouts(600, {"fast": 20}), 20, 600),
    ],
)
def test_each_input_of_a_live_room_goes_quiet_just_after_its_own_timeout(timeouts, fast_s, slow_s):
    groups = {
        "fast": Group(channels=("co2",), nodes={"a": 1}),
        "slow": Group(channels=("pir",), nodes={"b": 5}),
    }
    roster, watermarks = Roster(room="lab", start=0, groups=groups), Watermarks(0)
    watermarks.enrol(roster, groups, 0)
    for name in groups:
        watermarks.hear(name, 0)
    quiet_at_s = {
        name: now_s
        for now_s in range(2100)
        for name in watermarks.expire(Moment(now_s, True, timeouts), lambda g: timeouts.of(roster, g))
    }
    assert quiet_at_s == {"fast": fast_s + 1, "slow": slow_s + 1}
