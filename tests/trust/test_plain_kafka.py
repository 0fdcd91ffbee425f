"""Labels that no gateway has screened."""

from corrfl_schemas import topics
from testbed import live_building as building
from testbed.rooms import START


def test_no_forecast_follows_a_restarts_400_or_rests_on_a_stuck_value(monkeypatch):
    sound = building.value_of

    def lying(channel, minute):
        if channel == "co2" and 60 <= minute < 62:
            return 400.0
        return sound(channel, min(minute, 80) if channel == "co2" and minute < 130 else minute)

    monkeypatch.setattr(building, "value_of", lying)
    lab = building.Building().run(140)
    forecasts = {f.time - START: f.co2 for f in lab.world.messages(topics.ROOM_FORECASTS)}
    assert all(abs(forecasts[minute] - sound("co2", 59)) < 60 for minute in (60, 61, 62))
    assert 100 in forecasts and 135 in forecasts
    assert not forecasts.keys() & set(range(115, 130))
    events = [(e.kind, e.node, e.time - START) for e in lab.events("sensor_stuck", "sensor_mended")]
    assert events == [("sensor_stuck", "air", 110), ("sensor_mended", "air", 130)]
