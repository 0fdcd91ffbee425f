"""The verdict on one sensor's reading: implausible, a restart, a leap, stuck, or trusted."""

from corrfl_producers.trust.calm import follow_calm
from corrfl_producers.trust.findings import Change, RawFinding
from corrfl_producers.trust.flicker import (
    FINE_PPM,
    KNOWN_CHANGES,
    begin_plateau,
    follow_plateau,
    is_contradicted,
    plateau_patience_min,
)
from corrfl_producers.trust.sensor import (
    DAY_MIN,
    EMPTY_ROOM_PPM,
    JUMP_PPM,
    MOST_PPM,
    NEVER,
    NIGHT_MIN,
    PLAUSIBLE_PPM,
    REST_MIN,
    SILENT_INTERVALS,
    SMALL_STEP_PPM,
    STUCK_MIN,
    WARM_UP_MIN,
    Sensor,
    Verdict,
    is_near_floor,
)
from corrfl_producers.trust.shortfall import follow_rest
from corrfl_schemas.limits import MAX_INTERVAL_MIN

WARM_UP_PPM = (400.0, 410.0, 500.0)
"""What common sensors report between power-up and their first measurement."""
FULL_SCALE_PPM = (2000.0, 5000.0, 9999.0, 10_000.0)
"""The tops of common ranges. A sensor leaps there in a fault, and climbs there in a packed room."""
AIRING_MIN = 10
"""Open windows can bring any room down to outdoor air in this time."""
FAST_PPM_A_MIN = 15.0
"""Calm air changes by no more than JUMP_PPM, and this much a minute."""
LEAP_PPM, FASTEST_PPM_A_MIN = 60.0, 150.0
"""No air rises by more than the first, plus the second a minute, plus twice its last step.

A packed classroom has been seen to rise by 140 ppm a minute.
"""
LEAP_READINGS = 3
"""A leap is believed once the sensor has gone on to so many different levels beyond it."""

STUCK_READINGS = 6
STUCK_PAUSES = 6
"""A pause is a fault once it is this many times the sensor's longest sound one."""
MIN_A_PPM_OF_GRAIN = 6
"""A sensor that reports only steps of 20 ppm may pause for two hours, though it never has."""
UNKNOWN_MIN = 6 * 60
ON_FLOOR_PPM = 10.0
FLOOR_RISE_PPM_A_MIN = 5 / DAY_MIN
PAUSE_MEMORY_MIN = 14 * DAY_MIN

LEAST_TOP_PPM, LEAST_ROUND_TOP_PPM = 1500.0, 1000.0
"""The highest that a sensor has read may be the top of its range from here on, or from here if it is
round."""
AT_TOP_MIN = 2 * DAY_MIN


def judge(sensor: Sensor, minute: int, ppm: float) -> Verdict:
    watched_min = follow_interval(sensor, minute)
    # Beyond the plausible lie sensors' codes for an error, and the air of a room that has climbed there.
    if not PLAUSIBLE_PPM[0] <= ppm <= max(PLAUSIBLE_PPM[1], min(2 * sensor.trusted_ppm, MOST_PPM)):
        return Verdict.IMPLAUSIBLE
    follow_calm(sensor, minute, ppm, watched_min)
    paused = ppm == sensor.pause_ppm
    if not paused and sensor.stuck and not sensor.flickers and not sensor.contradicted:
        begin_plateau(sensor, minute, ppm)
    else:
        follow_plateau(sensor, minute, ppm, watched_min)
    if paused:
        sensor.pause_min += watched_min
    else:
        if sensor.pause_since != NEVER:
            end_pause(sensor, ppm)
        begin_pause(sensor, minute, ppm)
    if sensor.plateau_readings == 1:
        sensor.leap_readings = sensor.leap_readings + 1 if is_a_leap(sensor, minute, ppm) else 0
        sensor.at_top = not sensor.leap_readings and not sensor.leapt and may_be_top(sensor, ppm)

    sensor.contradicted = sensor.contradicted or is_contradicted(sensor)
    if not paused and sensor.plateau_readings > 1:
        patience_min = AT_TOP_MIN if sensor.at_top else plateau_patience_min(sensor)
        sensor.flickers = sensor.flickers or sensor.contradicted or sensor.plateau_min >= patience_min
    stands_still = paused and (sensor.stuck or sensor.pause_min >= pause_patience_min(sensor))
    sensor.stuck = stands_still or sensor.flickers or sensor.contradicted or sensor.frozen
    if sensor.stuck:
        return Verdict.STUCK
    if sensor.restarting and sensor.pause_min < WARM_UP_MIN:
        return Verdict.RESTART
    if 0 < sensor.leap_readings < LEAP_READINGS and is_a_leap(sensor, minute, ppm):
        return Verdict.LEAP
    trust(sensor, minute, ppm, watched_min)
    return Verdict.TRUSTED


def note_repeat(sensor: Sensor, minute: int, ppm: float) -> None:
    """A hub may go on repeating the value of a sensor that has stopped. That is no reading, but it is a
    pause."""
    if minute - sensor.heard_at >= SILENT_INTERVALS * sensor.interval_min:
        sensor.pause_min = sensor.pause_min + 1 if ppm == sensor.pause_ppm else 0
        sensor.stuck = sensor.stuck or sensor.pause_min >= pause_patience_min(sensor)


def trust(sensor: Sensor, minute: int, ppm: float, watched_min: int) -> None:
    kept = 1 - watched_min / PAUSE_MEMORY_MIN
    sensor.low_pause_min *= kept
    sensor.high_pause_min *= kept
    sensor.low_plateau_min *= kept
    sensor.high_plateau_min *= kept
    sensor.high_calm_min *= kept
    sensor.most_calm_spells *= kept
    sensor.floor_ppm += watched_min * FLOOR_RISE_PPM_A_MIN
    step_ppm = ppm - sensor.trusted_ppm if sensor.trusted_ppm else 0.0
    was_away = sensor.last_gap_min > sensor.interval_min
    sensor.jolted = was_away and abs(step_ppm) > max(JUMP_PPM, 4 * abs(sensor.step_ppm))
    sensor.trusted_at, sensor.trusted_ppm, sensor.step_ppm = minute, ppm, step_ppm
    sensor.highest_ppm, sensor.leap_readings = max(sensor.highest_ppm, ppm), 0
    follow_rest(sensor, watched_min)


def follow_interval(sensor: Sensor, minute: int) -> int:
    """Returns the minutes since its last reading, less any outage."""
    gap_min, heard = minute - sensor.heard_at, sensor.heard_at != NEVER
    sensor.heard_at = minute
    if not heard:
        return 0
    watched_min = min(gap_min, SILENT_INTERVALS * sensor.interval_min)
    new = min(gap_min, MAX_INTERVAL_MIN)
    last, before = sensor.last_gap_min or new, sensor.gap_before_min or new
    sensor.interval_min = max(min(new, last), min(max(new, last), before))
    sensor.last_gap_min, sensor.gap_before_min = new, last
    return watched_min


def end_pause(sensor: Sensor, next_ppm: float) -> None:
    # A sensor that leaves a long pause by a small step was right, and is given more time from then on.
    step_ppm = abs(next_ppm - sensor.pause_ppm)
    sound = not sensor.stuck or step_ppm <= SMALL_STEP_PPM + (sensor.grain_ppm if sensor.changes else 0.0)
    if sound and sensor.trusted_ppm == sensor.pause_ppm and not sensor.at_top:
        pause_min = min(float(sensor.pause_min), pause_patience_min(sensor))
        sensor.floor_ppm = min(sensor.floor_ppm, sensor.pause_ppm)
        if is_near_floor(sensor, sensor.pause_ppm):
            sensor.low_pause_min = max(sensor.low_pause_min, pause_min)
        else:
            sensor.high_pause_min = max(sensor.high_pause_min, pause_min)
    sensor.grain_ppm = min(sensor.grain_ppm, step_ppm) if sensor.changes else step_ppm
    sensor.changes = min(sensor.changes + 1, KNOWN_CHANGES)


def begin_pause(sensor: Sensor, minute: int, ppm: float) -> None:
    step_ppm = abs(ppm - sensor.trusted_ppm) if sensor.trusted_ppm else 0.0
    after_nonsense = sensor.verdict == Verdict.IMPLAUSIBLE.value
    jump_ppm = SMALL_STEP_PPM if after_nonsense else max(JUMP_PPM, abs(sensor.step_ppm))
    possible_ppm = JUMP_PPM + FAST_PPM_A_MIN * (minute - sensor.trusted_at)
    sensor.restarting = (
        (ppm in WARM_UP_PPM and step_ppm > jump_ppm)
        or (ppm in FULL_SCALE_PPM and step_ppm > max(jump_ppm, 3 * possible_ppm, 2 * sensor.step_ppm))
        or (step_ppm > possible_ppm + JUMP_PPM and has_plunged(sensor, minute, ppm))
    )
    sensor.leapt = sensor.restarting and step_ppm > possible_ppm
    # Air slows down as it nears its floor, so a new low that comes with a jolt is no floor.
    gently = step_ppm <= max(ON_FLOOR_PPM, 1.5 * sensor.arrival_ppm)
    lowest = sensor.changes > 0 and ppm <= min(sensor.floor_ppm, EMPTY_ROOM_PPM)
    could_be_limit = ppm % 1 == 0 or sensor.low_pause_min >= WARM_UP_MIN
    sensor.resting = lowest and could_be_limit and (gently or ppm >= sensor.floor_ppm - ON_FLOOR_PPM)
    sensor.pause_ppm, sensor.pause_since, sensor.pause_min, sensor.arrival_ppm = ppm, minute, 0, step_ppm


def has_plunged(sensor: Sensor, minute: int, ppm: float) -> bool:
    """From calm air straight to an empty room's level, where each make has its own warm-up value."""
    calm = sensor.changes > 1 and sensor.trusted_ppm - ppm > 4 * abs(sensor.step_ppm)
    return calm and ppm <= EMPTY_ROOM_PPM and minute - sensor.trusted_at < AIRING_MIN


def is_a_leap(sensor: Sensor, minute: int, ppm: float) -> bool:
    """Whether no air could have come from the last trusted reading to this one."""
    if not sensor.trusted_ppm:
        return False
    gap_min = minute - sensor.trusted_at
    possible_ppm = LEAP_PPM + FASTEST_PPM_A_MIN * gap_min + 2 * abs(sensor.step_ppm)
    if ppm > sensor.trusted_ppm:
        return ppm - sensor.trusted_ppm > possible_ppm
    # An open window takes a share of the excess each minute, so stuffy air can fall far faster.
    return ppm > EMPTY_ROOM_PPM and sensor.trusted_ppm - ppm > possible_ppm + gap_min * sensor.trusted_ppm / 5


def may_be_top(sensor: Sensor, ppm: float) -> bool:
    """Whether the air may be past the top of the sensor's range, so that it is at least this high."""
    is_round = (ppm + 1) % 50 <= 1 or (ppm + 1) % 128 <= 1
    least_ppm = LEAST_ROUND_TOP_PPM if is_round else LEAST_TOP_PPM
    return ppm >= max(least_ppm, sensor.highest_ppm - ON_FLOOR_PPM)


def pause_patience_min(sensor: Sensor) -> float:
    """How long its present pause may last, on its own evidence."""
    if sensor.leapt or sensor.leap_readings:
        return WARM_UP_MIN
    if sensor.at_top:
        return AT_TOP_MIN
    low = is_near_floor(sensor, sensor.pause_ppm)
    if sensor.resting or (low and sensor.grain_ppm >= FINE_PPM and sensor.pause_ppm <= EMPTY_ROOM_PPM):
        return REST_MIN
    if sensor.changes < KNOWN_CHANGES:
        return NIGHT_MIN if sensor.pause_ppm <= EMPTY_ROOM_PPM else UNKNOWN_MIN
    longest_min = max(sensor.high_pause_min, sensor.low_pause_min if low else 0.0)
    least_min = max(STUCK_MIN, STUCK_READINGS * sensor.interval_min, MIN_A_PPM_OF_GRAIN * sensor.grain_ppm)
    return min(max(least_min, STUCK_PAUSES * longest_min), NIGHT_MIN)


def note_stuck(sensor: Sensor, minute: int, place: int, origin: int, findings: list[RawFinding]) -> None:
    if sensor.stuck != sensor.told_stuck:
        sensor.told_stuck = sensor.stuck
        change, other = Change.STUCK if sensor.stuck else Change.MENDED, -1 if place else origin
        since = sensor.plateau_since if sensor.flickers else sensor.pause_since
        since = sensor.calm_since if sensor.frozen else since
        findings.append((change.value, minute, place, other, sensor.pause_ppm, since))


def is_working(sensor: Sensor, minute: int) -> bool:
    fresh = minute - sensor.trusted_at <= (SILENT_INTERVALS - 1) * sensor.interval_min
    return fresh and sensor.verdict == Verdict.TRUSTED.value
