"""All that is remembered of one CO₂ sensor."""

from dataclasses import dataclass
from enum import IntEnum

NEVER = -(10**9)
DAY_MIN = 1440
SILENT_INTERVALS = 3

PLAUSIBLE_PPM = (150.0, 10_000.0)
MOST_PPM = 40_000.0
"""A sensor that climbs past the plausible is believed up to here."""
OUTDOOR_PPM = 420.0
EMPTY_ROOM_PPM = 600.0
"""No sound sensor reads more than this in an empty room."""
NEAR_FLOOR_PPM = 50.0
JUMP_PPM = 100.0
SMALL_STEP_PPM = 25.0

WARM_UP_MIN = 15
STUCK_MIN = 30
NIGHT_MIN = 18 * 60
REST_MIN = 4 * DAY_MIN
"""A long weekend."""


class Verdict(IntEnum):
    """What one reading is taken for."""

    NONE = 0
    """There was no reading."""
    TRUSTED = 1
    IMPLAUSIBLE = 2
    RESTART = 3
    STUCK = 4
    LEAP = 5


@dataclass(slots=True)
class Sensor:
    """A *pause* is a stretch of readings of one value. The *floor* is the lowest trusted value of late."""

    name: str

    # Its habits.
    interval_min: int = 5
    """The median of its last three gaps."""
    last_gap_min: int = 0
    gap_before_min: int = 0
    changes: int = 0
    grain_ppm: float = 0.0
    """Its smallest step."""
    floor_ppm: float = PLAUSIBLE_PPM[1]
    low_pause_min: float = 0.0
    """Its longest sound pause of late near its floor, where an empty room's air really stands still."""
    high_pause_min: float = 0.0
    """The same above that."""
    low_plateau_min: float = 0.0
    high_plateau_min: float = 0.0
    """The same two for plateaus, in which it flickers by a few ppm."""
    trusted_min: int = 0
    """For how long it has given trusted readings."""
    highest_ppm: float = 0.0

    # The level at which it rests.
    smooth_ppm: float = 0.0
    rest_ppm: float = MOST_PPM
    earlier_rest_ppm: float = MOST_PPM
    """Its lowest smoothed level in the present period of some days, and in the one before."""
    shortfall_ppm: float = 0.0
    """What is added to its readings, because it rests under outdoor air."""

    # How it compares with the sensors before it. Adding an offset gives what the first would read.
    paired_min: int = 0
    paired_at: int = NEVER
    offset_ppm: float = 0.0
    recent_offset_ppm: float = 0.0
    settled_offset_ppm: float = 0.0
    """What drift is measured from."""
    apart_min: int = 0
    """For how long the recent offset has been large."""
    disagrees: bool = False
    drifting_min: int = 0
    """For how much longer it counts as drifting."""
    relayed: int = 0
    """How many of its readings in a row the first sensor has passed on as its own."""
    in_charge: bool = False
    """It was the last to be announced as the source of the room's CO₂."""
    given_ppm: float = 0.0
    """The room's newest CO₂, if that came from this sensor."""

    # Its newest reading.
    heard_at: int = NEVER
    verdict: int = 0
    trusted_at: int = NEVER
    trusted_ppm: float = 0.0
    step_ppm: float = 0.0
    """From the trusted reading before it."""
    jolted: bool = False
    """It missed a reading and came back at another level, as when the device has been swapped."""
    leap_readings: int = 0
    """How many different readings in a row have been further off than air can move."""

    # The pause that it is in.
    pause_ppm: float = 0.0
    pause_since: int = NEVER
    pause_min: int = 0
    """Without the time in which it was silent."""
    arrival_ppm: float = 0.0
    """The step that began it."""
    resting: bool = False
    """On its floor. Many sensors never report less than some value."""
    restarting: bool = False
    leapt: bool = False
    """To a warm-up value, faster than air can."""

    # The plateau that it is on.
    plateau_ppm: float = 0.0
    plateau_since: int = NEVER
    plateau_min: int = 0
    plateau_readings: int = 0
    witnessed_ppm: float = 0.0
    """How far another sensor has moved meanwhile."""
    busy_spells: int = 0
    """For how long people have moved in the room meanwhile."""
    busy_at: int = NEVER
    motion: float = 0.0
    at_top: bool = False
    """It may be at the top of its range."""
    contradicted: bool = False
    flickers: bool = False
    """It is stuck on this plateau, though not on one value."""

    # The calm that it is in, and its longest sound ones of late.
    level_ppm: float = 0.0
    calm_ppm: float = 0.0
    calm_since: int = NEVER
    calm_min: int = 0
    calm_spells: int = 0
    most_calm_spells: float = 0.0
    high_calm_min: float = 0.0
    frozen: bool = False
    """It is stuck in this calm."""

    stuck: bool = False
    told_stuck: bool = False


def is_near_floor(sensor: Sensor, ppm: float) -> bool:
    return ppm <= sensor.floor_ppm + NEAR_FLOOR_PPM + sensor.grain_ppm
