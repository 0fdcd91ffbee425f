from corrfl_schemas.limits import MAX_CHANNELS
from corrfl_stream.air.state import AirState, LearnedAir
from corrfl_stream.settings.outlook import Ventilation

MINUTE = 25_831_404


def test_a_held_reading_keeps_values_whose_hold_has_ended_and_never_outgrows_a_report():
    air = AirState.start(LearnedAir.nothing(Ventilation().choices().of("lab")))
    values = {f"c{n}": 1.0 for n in range(MAX_CHANNELS)}
    air.note("desk", MINUTE, values.items(), 0)
    air.note("desk", MINUTE + 1, [("c0", 1.0)], 1)
    assert air.last_readings["desk"].values == values
    air.note("desk", MINUTE + 2, [("another", 2.0)], 2)
    assert air.last_readings["desk"].values == {"another": 2.0}
