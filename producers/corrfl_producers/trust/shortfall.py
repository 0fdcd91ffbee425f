"""Allowing for a sensor that reads less than outdoor air, which no room's air can be.

A sensor that reads too high is never corrected, since its room may really never have emptied.
"""

from corrfl_producers.trust.findings import Change, RawFinding
from corrfl_producers.trust.sensor import DAY_MIN, MOST_PPM, OUTDOOR_PPM, Sensor

LOW_REST_PPM = 300.0
"""Sound sensors rest as low as 330 ppm. One that rests under this is corrected."""
RAMP = 3
"""The correction sets in without a jump: it grows this many times as fast as the rest falls, until it is
whole."""
SMOOTHED_MIN, SMOOTHED_READINGS = 15, 3
"""The level is smoothed over this many minutes or readings, so that one low reading changes nothing."""
PERIOD_MIN = 4 * DAY_MIN
"""The lowest level of this period and of the one before counts, so that several nights are among them."""


def follow_rest(sensor: Sensor, watched_min: int) -> None:
    """From its newest trusted reading, learn the level at which the sensor rests."""
    sensor.trusted_min += watched_min
    share = min(watched_min / SMOOTHED_MIN, 1 / SMOOTHED_READINGS) if sensor.smooth_ppm else 1.0
    sensor.smooth_ppm += share * (sensor.trusted_ppm - sensor.smooth_ppm)
    if sensor.trusted_min // PERIOD_MIN != (sensor.trusted_min - watched_min) // PERIOD_MIN:
        sensor.earlier_rest_ppm, sensor.rest_ppm = sensor.rest_ppm, sensor.smooth_ppm
    if sensor.trusted_min >= SMOOTHED_MIN:
        sensor.rest_ppm = min(sensor.rest_ppm, sensor.smooth_ppm)


def resting_ppm(sensor: Sensor) -> float:
    """A new sensor goes by its present level, so that the room never learns a floor under outdoor air."""
    if sensor.trusted_min < SMOOTHED_MIN:
        return sensor.smooth_ppm or MOST_PPM
    return min(sensor.rest_ppm, sensor.earlier_rest_ppm)


def note_shortfall(sensor: Sensor, minute: int, place: int, findings: list[RawFinding]) -> None:
    """Set what is added to its readings, in whole ppm."""
    was_low, rest_ppm = sensor.shortfall_ppm > 0, resting_ppm(sensor)
    shortfall_ppm = min(OUTDOOR_PPM - rest_ppm, RAMP * (LOW_REST_PPM - rest_ppm))
    sensor.shortfall_ppm = max(shortfall_ppm + 0.5, 0.0) // 1
    is_low = sensor.shortfall_ppm > 0
    if is_low != was_low and place >= 0:
        change = Change.READS_LOW if is_low else Change.READS_RIGHT
        findings.append((change.value, minute, place, -1, rest_ppm, minute))
