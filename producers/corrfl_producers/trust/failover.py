"""When a spare sensor stands in for those before it."""

from collections.abc import Sequence

from corrfl_producers.trust.findings import Change, RawFinding
from corrfl_producers.trust.offsets import corrected_ppm
from corrfl_producers.trust.relay import place_to_name
from corrfl_producers.trust.sensor import SILENT_INTERVALS, Sensor
from corrfl_producers.trust.verdicts import is_working

TAKEN_OVER_MIN = 15
"""A spare that stands in for less is not worth a word."""


def is_needed(sensors: Sequence[Sensor], place: int, minute: int) -> bool:
    """Whether every sensor before this one has failed."""
    for ahead in range(place):
        leader = sensors[ahead]
        silent_min, limit_min = minute - leader.trusted_at, SILENT_INTERVALS * leader.interval_min
        # A slow spare does not let its turn pass if its next one would come too late.
        last_turn = 2 * silent_min > limit_min and silent_min + sensors[place].interval_min > limit_min
        if is_working(leader, minute) and not last_turn:
            return False
    return True


def note_takeover(
    sensors: Sequence[Sensor], place: int, minute: int, origin: int, findings: list[RawFinding]
) -> None:
    sensor = sensors[place]
    if sensor.in_charge:
        return
    for ahead in range(place):
        if minute - sensors[ahead].trusted_at < TAKEN_OVER_MIN and not sensors[ahead].stuck:
            return
    for other in range(len(sensors)):
        if sensors[other].in_charge:
            sensors[other].in_charge = False
            offset_ppm = corrected_ppm(sensor, minute) - sensor.trusted_ppm
            pair = place_to_name(place, other, origin), place_to_name(other, place, origin)
            findings.append((Change.TAKES_OVER.value, minute, pair[0], pair[1], offset_ppm, minute))
    sensor.in_charge = True
