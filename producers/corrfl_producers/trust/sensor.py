"""All that is remembered of one CO₂ sensor."""

from dataclasses import dataclass
from enum import IntEnum

NEVER = -(10**9)
DAY_MIN = 1440
SILENT_INTERVALS = 3
PLAUSIBLE_PPM = (150.0, 10_000.0)


class Verdict(IntEnum):
    """What one reading is taken for."""

    NONE = 0
    """There was no reading."""
    TRUSTED = 1
    IMPLAUSIBLE = 2
    RESTART = 3
    STUCK = 4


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

    # How it compares with the sensors before it. Adding an offset gives what the first would read.
    paired_min: int = 0
    paired_at: int = NEVER
    offset_ppm: float = 0.0
    recent_offset_ppm: float = 0.0
    settled_offset_ppm: float = 0.0
    """What drift is measured from."""
    apart_min: int = 0
    """For how long the recent offset has been far from the usual one."""
    disagrees: bool = False
    drifting_min: int = 0
    """For how much longer it counts as drifting."""
    relayed: int = 0
    """How many of its readings in a row the first sensor has passed on as its own."""
    in_charge: bool = False

    # Its newest reading.
    heard_at: int = NEVER
    verdict: int = 0
    trusted_at: int = NEVER
    trusted_ppm: float = 0.0
    step_ppm: float = 0.0
    """From the trusted reading before it."""

    # The pause that it is in.
    pause_ppm: float = 0.0
    pause_since: int = NEVER
    pause_min: int = 0
    """Without the time in which it was silent."""
    arrival_ppm: float = 0.0
    """The step that began it."""
    witnessed_ppm: float = 0.0
    """How far another sensor has moved meanwhile."""
    busy_spells: int = 0
    """For how long people have moved in the room meanwhile."""
    busy_at: int = NEVER
    motion: float = 0.0
    resting: bool = False
    """On its floor. Many sensors never report less than some value."""
    restarting: bool = False
    leapt: bool = False
    """To a warm-up value, faster than air can."""
    stuck: bool = False
    told_stuck: bool = False
