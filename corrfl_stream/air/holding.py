"""For how long `Controller.step` lets a value stand that a device has not said again."""

from collections.abc import Mapping

from corrfl_schemas.limits import MAX_CHANNELS
from corrfl_schemas.sensing import co2_overdue_min
from corrfl_stream.trust.selector import SensorSelector

Said = dict[str, dict[str, tuple[int, float]]]
"""By device and channel, the minute and the value that were last said, the newest channel last."""


def hear(said: Said, minute: int, device: str, values: Mapping[str, float]) -> None:
    kept = {channel: last for channel, last in said.get(device, {}).items() if channel not in values}
    kept |= {channel: (minute, value) for channel, value in values.items()}
    said[device] = dict(list(kept.items())[-MAX_CHANNELS:])


def standing(said: Said, minute: int, hold_min: int, selector: SensorSelector) -> dict[str, dict[str, float]]:
    """By device, the values that stand in this minute.

    As on a site, CO₂ stands until its sensor has missed three readings, and a CO₂ sensor that has fallen
    silent takes its other values with it.
    """
    intervals_min, values = {sensor.name: sensor.interval_min for sensor in selector.sensors}, {}
    for device, channels in said.items():
        interval_min = intervals_min.get(device, hold_min)
        overdue_min = co2_overdue_min(interval_min, interval_min)
        if "co2" not in channels or minute - max(channels.values())[0] < overdue_min:
            values[device] = {
                channel: value
                for channel, (at, value) in channels.items()
                if (minute - at < overdue_min if channel == "co2" else minute - at <= hold_min)
            }
    return {device: own for device, own in values.items() if own}
