"""Finding a sensor that is stuck on a level around which it is still noisy.

A *calm* is a stretch in which its smoothed level stays within some ppm. Sound sensors have long ones, even
among people, so this takes days of the sensor's own habits to go by, and is slower than `flicker.py`.
"""

from corrfl_producers.trust.flicker import FINE_PPM
from corrfl_producers.trust.sensor import DAY_MIN, Sensor

CALM_PPM = 15.0
SMOOTHED_READINGS = 3
HABITS_MIN = 7 * DAY_MIN
SOUND_CALMS = 4
"""A calm is a fault once it has this many times the motion, or high up the length, of the longest sound
one."""
LEAST_SPELLS, LEAST_HIGH_MIN, HIGH_PPM = 18, 18 * 60, 150.0
"""It takes three hours of motion at the least, or else 18 hours at this much above the sensor's floor."""
FIRST_WEIGHT_MIN = 30


def follow_calm(sensor: Sensor, minute: int, ppm: float, watched_min: int) -> None:
    """Add a reading to the present calm, or end that and begin another."""
    sensor.level_ppm += (ppm - sensor.level_ppm) / SMOOTHED_READINGS
    is_high = sensor.calm_ppm > sensor.floor_ppm + HIGH_PPM
    if abs(sensor.level_ppm - sensor.calm_ppm) <= CALM_PPM:
        sensor.calm_min += watched_min
        sensor.calm_ppm += (ppm - sensor.calm_ppm) * watched_min / max(sensor.calm_min, FIRST_WEIGHT_MIN)
        among_people = sensor.calm_spells >= max(LEAST_SPELLS, SOUND_CALMS * sensor.most_calm_spells)
        high_up = is_high and sensor.calm_min >= max(LEAST_HIGH_MIN, SOUND_CALMS * sensor.high_calm_min)
        telling = sensor.trusted_min >= HABITS_MIN and sensor.grain_ppm < FINE_PPM
        if telling and (among_people or high_up) and not (sensor.at_top or sensor.resting or sensor.stuck):
            sensor.frozen = True
        return
    if not sensor.stuck and not sensor.at_top:
        sensor.most_calm_spells = max(sensor.most_calm_spells, float(sensor.calm_spells))
        sensor.high_calm_min = max(sensor.high_calm_min, float(sensor.calm_min) * is_high)
    sensor.calm_ppm = sensor.level_ppm = ppm
    sensor.calm_since, sensor.calm_min, sensor.calm_spells, sensor.frozen = minute, 0, 0, False
