"""The estimate for a day without the CO₂ sensor, scored on withheld readings beside `hold` and `usual`."""

import numpy as np
import pandas as pd

from corrfl_producers.replay import CO2_SENSOR
from corrfl_schemas.control import OutageOrder
from corrfl_stream.federation.referee.estimate_score import Baselines
from corrfl_stream.offline.outlooks import outlooks_of
from corrfl_stream.settings.outlook import Ventilation

AFTER_PCT = (55, 65, 75, 85)
LOSS_MIN = 1440
HIGH_PPM = 200
"""High minutes lie over this much above the room's floor, the 2nd percentile of the week before."""
MODELS = ["estimate", "hold", "usual"]


def withheld(room, after_pct, zone=None, others=()):
    """A row for each withheld reading: each model's error, and what the band and the drills said."""
    minutes, co2 = room.labels.minutes, room.labels.values[:, 0]
    first = int(len(minutes) * after_pct / 100)
    start, end = int(minutes[first]), int(minutes[first]) + LOSS_MIN
    orders = [OutageOrder(room=room.name, group=CO2_SENSOR, start=start, end=end)]
    made = outlooks_of([room, *others], Ventilation(timezone=zone), orders, end - room.start)
    outlooks, report = made[room.name]
    lost = slice(first, minutes.searchsorted(end))
    estimate, low, high = outlooks.ahead[minutes[lost] - room.start, 0].T
    baselines = Baselines.of(report.timezone, minutes[:first], co2[:first]).at(minutes[lost])
    floor_ppm = np.percentile(co2[minutes.searchsorted(start - 7 * 1440) : first], 2)
    errors = {model: np.abs(ppm - co2[lost]) for model, ppm in {"estimate": estimate, **baselines}.items()}
    promised_ppm = report.without_sensor_ppm or np.nan
    facts = {
        "high": co2[lost] > floor_ppm + HIGH_PPM,
        "in_band": (low <= co2[lost]) & (co2[lost] <= high),
        "known_to": promised_ppm,
        "within_it": np.where(np.isnan(promised_ppm), np.nan, errors["estimate"] <= promised_ppm),
    }
    return pd.DataFrame({"room": room.name, **errors, **facts})


def scores(rooms, after_pct=AFTER_PCT, zone=None, together=False):
    """A row for each room: MAEs in ppm over all minutes and the high ones, and the shares that were held."""
    rows = pd.concat(
        withheld(room, share, zone, [other for other in rooms if together and other is not room])
        for room in rooms
        if room.has_co2
        for share in after_pct
    )
    high = rows[rows["high"]].groupby("room")[MODELS].mean().add_prefix("high_")
    by_room = rows.drop(columns="high").groupby("room").mean()
    return by_room[MODELS].join(high).join(by_room.drop(columns=MODELS))
