"""For how long `Controller.step` lets a value stand that a device has not said again."""

from collections.abc import Mapping

from corrfl_producers.mqtt.holds import Holds
from corrfl_producers.trust.panel import Panel
from corrfl_schemas.limits import MAX_CHANNELS
from corrfl_schemas.sensing import SILENT_INTERVALS

Said = dict[str, dict[str, tuple[int, float]]]
"""By device and channel, the minute and the value that were last said, the newest channel last."""


def hear(said: Said, minute: int, device: str, values: Mapping[str, float]) -> None:
    kept = {channel: last for channel, last in said.get(device, {}).items() if channel not in values}
    kept |= {channel: (minute, value) for channel, value in values.items()}
    said[device] = dict(list(kept.items())[-MAX_CHANNELS:])


def standing(said: Said, minute: int, hold_min: int, panel: Panel) -> dict[str, dict[str, float]]:
    """By device, the values that stand in this minute.

    As on a site, CO₂ stands until its sensor has missed three readings, and a CO₂ sensor that has fallen
    silent takes its other values with it.
    """
    intervals_min, values = {sensor.name: sensor.interval_min for sensor in panel.sensors}, {}
    for device, channels in said.items():
        interval_min = intervals_min.get(device, hold_min)
        overdue_min = min(SILENT_INTERVALS * interval_min, max(Holds.co2_min, interval_min + 3))
        if "co2" not in channels or minute - max(channels.values())[0] < overdue_min:
            values[device] = {
                channel: value
                for channel, (at, value) in channels.items()
                if (minute - at < overdue_min if channel == "co2" else minute - at <= hold_min)
            }
    return {device: own for device, own in values.items() if own}
