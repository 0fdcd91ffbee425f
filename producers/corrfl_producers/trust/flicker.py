"""Finding a sensor that is stuck although its last digit still flickers.

A *plateau* is a stretch of readings that all lie within a few ppm of their mean. Real air has plateaus too,
above all at night, so one is a fault only if it is far longer than this sensor's sound ones, or if another
sensor shows that the air has not stood still.
"""

from corrfl_producers.trust.sensor import (
    DAY_MIN,
    EMPTY_ROOM_PPM,
    JUMP_PPM,
    NIGHT_MIN,
    REST_MIN,
    SILENT_INTERVALS,
    SMALL_STEP_PPM,
    STUCK_MIN,
    WARM_UP_MIN,
    Sensor,
    is_near_floor,
)

FLICKER_PPM = 4.0
"""A plateau's readings lie within this of its mean."""
STUCK_FLICKER_PPM = 10.0
"""A sensor that has been set aside must move by more than this to be trusted again."""
SOUND_PLATEAUS, SOUND_LOW_PLATEAUS = 4, 12
"""A plateau is a fault once it is this many times the sensor's longest sound one: above its floor, and on
it."""
LEAST_PLATEAU_MIN, LEAST_PLATEAU_READINGS = 90, 12
NOISY_MIN = 40
"""A sensor whose plateaus near its floor are no longer than this has shown its habits after half a day."""
FINE_PPM = 15.0
"""A sensor whose smallest step is this or more may well stand still while people are there."""
KNOWN_CHANGES = 30
"""Until it has changed this often, nothing is known of a sensor's pauses."""

SPELL_MIN = 10
SPELLS = 12
"""People have been in a room for hours once so many spells have had fresh motion, with no long break."""
FEW_SPELLS = 5
"""So many will do for a plateau that is far longer than any that the sensor has had."""
BREAK_MIN = 180


def follow_plateau(sensor: Sensor, minute: int, ppm: float, watched_min: int) -> None:
    """Add a reading to the present plateau, or end that and begin another."""
    step_ppm = ppm - sensor.plateau_ppm
    if sensor.plateau_readings and abs(step_ppm) <= (STUCK_FLICKER_PPM if sensor.flickers else FLICKER_PPM):
        sensor.plateau_readings += 1
        sensor.plateau_ppm += step_ppm / sensor.plateau_readings
        sensor.plateau_min += watched_min
        return
    # A sensor that leaves a long plateau by a small step was right, and is given more time from then on.
    if not sensor.stuck or (abs(step_ppm) <= SMALL_STEP_PPM and not sensor.contradicted):
        lasted_min = min(float(sensor.plateau_min), plateau_patience_min(sensor))
        if is_near_floor(sensor, sensor.plateau_ppm):
            sensor.low_plateau_min = max(sensor.low_plateau_min, lasted_min)
        else:
            sensor.high_plateau_min = max(sensor.high_plateau_min, lasted_min)
    begin_plateau(sensor, minute, ppm)


def begin_plateau(sensor: Sensor, minute: int, ppm: float) -> None:
    sensor.plateau_ppm, sensor.plateau_since, sensor.plateau_min, sensor.plateau_readings = ppm, minute, 0, 1
    sensor.witnessed_ppm, sensor.busy_spells, sensor.flickers, sensor.contradicted = 0.0, 0, False, False


def plateau_patience_min(sensor: Sensor) -> float:
    """How long the present plateau may last, on the sensor's own evidence."""
    if sensor.leap_readings:
        return WARM_UP_MIN
    low = is_near_floor(sensor, sensor.plateau_ppm)
    still_min = max(sensor.low_plateau_min, sensor.low_pause_min)
    is_noisy = 0 < still_min <= NOISY_MIN and sensor.trusted_min >= DAY_MIN // 2
    if low and (
        sensor.low_plateau_min >= LEAST_PLATEAU_MIN or (sensor.trusted_min < 2 * DAY_MIN and not is_noisy)
    ):
        return REST_MIN
    if sensor.trusted_min < DAY_MIN and not is_noisy:
        return NIGHT_MIN
    # A week of noisy nights leaves little doubt of what its air does on the floor.
    low_plateaus = (
        SOUND_LOW_PLATEAUS / 2 if is_noisy and sensor.trusted_min >= 7 * DAY_MIN else SOUND_LOW_PLATEAUS
    )
    sound_min = max(SOUND_PLATEAUS * sensor.high_plateau_min, low * low_plateaus * sensor.low_plateau_min)
    least_min = max(LEAST_PLATEAU_MIN, LEAST_PLATEAU_READINGS * sensor.interval_min)
    return min(max(least_min, sound_min), NIGHT_MIN)


def is_contradicted(sensor: Sensor) -> bool:
    """Whether another sensor, of CO₂ or of motion, shows that the air has not stood still."""
    fine = sensor.changes >= KNOWN_CHANGES and sensor.grain_ppm < FINE_PPM
    sound_min = max(sensor.low_plateau_min, sensor.high_plateau_min)
    unheard_of = 0 < SOUND_PLATEAUS * sound_min <= sensor.plateau_min and not sensor.resting
    if sensor.busy_spells >= (FEW_SPELLS if unheard_of else SPELLS) and fine and not sensor.at_top:
        return True
    least_min = max(STUCK_MIN, SILENT_INTERVALS * sensor.interval_min)
    moved_ppm = abs(sensor.witnessed_ppm)
    # Air may go on rising past the top of a range, and one that is fresh already has nowhere to fall.
    if sensor.at_top:
        moved_ppm = -sensor.witnessed_ppm - JUMP_PPM
    elif sensor.plateau_ppm <= EMPTY_ROOM_PPM and is_near_floor(sensor, sensor.plateau_ppm):
        moved_ppm = sensor.witnessed_ppm
    return moved_ppm > JUMP_PPM and sensor.plateau_min >= least_min


def count_motion(sensor: Sensor, minute: int, motion: float, is_repeated: bool) -> None:
    """Count motion that changes, as a motion sensor can stick too, and only while the CO₂ sensor gives a
    value. The air may have risen and fallen while it was silent."""
    gives_value = is_repeated or minute - sensor.heard_at <= SILENT_INTERVALS * sensor.interval_min
    if gives_value and 0 < motion != sensor.motion and minute - sensor.busy_at >= SPELL_MIN:
        sensor.busy_spells = sensor.busy_spells + 1 if minute - sensor.busy_at <= BREAK_MIN else 1
        sensor.busy_at, sensor.calm_spells = minute, sensor.calm_spells + 1
    sensor.motion = motion
