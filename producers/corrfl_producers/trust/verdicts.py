"""The verdict on one sensor's reading: implausible, a restart, stuck, or trusted."""

from corrfl_producers.trust.findings import Change, RawFinding
from corrfl_producers.trust.sensor import DAY_MIN, NEVER, PLAUSIBLE_PPM, SILENT_INTERVALS, Sensor, Verdict
from corrfl_schemas.limits import MAX_INTERVAL_MIN

WARM_UP_PPM = (400.0, 410.0, 500.0)
"""What common sensors report between power-up and their first measurement."""
WARM_UP_MIN = 15
FULL_SCALE_PPM = (2000.0, 5000.0, 9999.0, 10_000.0)
"""The tops of common ranges. A sensor leaps there in a fault, and climbs there in a packed room."""
AIRING_MIN = 10
"""Open windows can bring any room down to outdoor air in this time."""
JUMP_PPM = 100.0
FASTEST_PPM_A_MIN = 15.0
SMALL_STEP_PPM = 25.0

STUCK_MIN = 30
STUCK_READINGS = 6
STUCK_PAUSES = 6
"""A pause is a fault once it is this many times the sensor's longest sound one."""
MIN_A_PPM_OF_GRAIN = 6
"""A sensor that reports only steps of 20 ppm may pause for two hours, though it never has."""
COARSE_PPM = 15.0
KNOWN_CHANGES = 30
"""Until it has changed this often, a sensor's pauses are not known."""
UNKNOWN_MIN = 6 * 60
NIGHT_MIN = 18 * 60
REST_MIN = 4 * DAY_MIN
"""A long weekend."""
EMPTY_ROOM_PPM = 600.0
NEAR_FLOOR_PPM = 50.0
ON_FLOOR_PPM = 10.0
FLOOR_RISE_PPM_A_MIN = 5 / DAY_MIN
PAUSE_MEMORY_MIN = 14 * DAY_MIN

SPELL_MIN = 10
SPELLS = 12
"""People have been in a room for hours once so many spells have had fresh motion, with no long break."""
BREAK_MIN = 60


def judge(sensor: Sensor, minute: int, ppm: float) -> Verdict:
    watched_min = follow_interval(sensor, minute)
    if not PLAUSIBLE_PPM[0] <= ppm <= PLAUSIBLE_PPM[1]:
        return Verdict.IMPLAUSIBLE
    if ppm != sensor.pause_ppm:
        if sensor.pause_since != NEVER:
            end_pause(sensor, ppm)
        begin_pause(sensor, minute, ppm)
    else:
        sensor.pause_min += watched_min
        sensor.stuck = sensor.stuck or sensor.pause_min >= patience_min(sensor) or is_contradicted(sensor)
    if sensor.stuck:
        return Verdict.STUCK
    if sensor.restarting and sensor.pause_min < WARM_UP_MIN:
        return Verdict.RESTART
    kept = 1 - watched_min / PAUSE_MEMORY_MIN
    sensor.low_pause_min *= kept
    sensor.high_pause_min *= kept
    sensor.floor_ppm += watched_min * FLOOR_RISE_PPM_A_MIN
    sensor.step_ppm = ppm - sensor.trusted_ppm if sensor.trusted_ppm else 0.0
    sensor.trusted_at, sensor.trusted_ppm = minute, ppm
    return Verdict.TRUSTED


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
    if sound and sensor.trusted_ppm == sensor.pause_ppm:
        pause_min = min(float(sensor.pause_min), patience_min(sensor))
        sensor.floor_ppm = min(sensor.floor_ppm, sensor.pause_ppm)
        if is_near_floor(sensor):
            sensor.low_pause_min = max(sensor.low_pause_min, pause_min)
        else:
            sensor.high_pause_min = max(sensor.high_pause_min, pause_min)
    sensor.grain_ppm = min(sensor.grain_ppm, step_ppm) if sensor.changes else step_ppm
    sensor.changes = min(sensor.changes + 1, KNOWN_CHANGES)


def begin_pause(sensor: Sensor, minute: int, ppm: float) -> None:
    step_ppm = abs(ppm - sensor.trusted_ppm) if sensor.trusted_ppm else 0.0
    after_nonsense = sensor.verdict == Verdict.IMPLAUSIBLE.value
    jump_ppm = SMALL_STEP_PPM if after_nonsense else max(JUMP_PPM, abs(sensor.step_ppm))
    possible_ppm = JUMP_PPM + FASTEST_PPM_A_MIN * (minute - sensor.trusted_at)
    sensor.restarting = (
        (ppm in WARM_UP_PPM and step_ppm > jump_ppm)
        or (ppm in FULL_SCALE_PPM and step_ppm > max(jump_ppm, 3 * possible_ppm))
        or (step_ppm > possible_ppm + JUMP_PPM and has_plunged(sensor, minute, ppm))
    )
    sensor.leapt = sensor.restarting and step_ppm > possible_ppm
    # Air slows down as it nears its floor, so a new low that comes with a jolt is no floor.
    gently = step_ppm <= max(ON_FLOOR_PPM, 1.5 * sensor.arrival_ppm)
    lowest = sensor.changes > 0 and ppm <= min(sensor.floor_ppm, EMPTY_ROOM_PPM)
    could_be_limit = ppm % 1 == 0 or sensor.low_pause_min >= WARM_UP_MIN
    sensor.resting = lowest and could_be_limit and (gently or ppm >= sensor.floor_ppm - ON_FLOOR_PPM)
    sensor.pause_ppm, sensor.pause_since, sensor.pause_min = ppm, minute, 0
    sensor.arrival_ppm, sensor.witnessed_ppm, sensor.busy_spells, sensor.stuck = step_ppm, 0.0, 0, False


def has_plunged(sensor: Sensor, minute: int, ppm: float) -> bool:
    """From calm air straight to an empty room's level, where each make has its own warm-up value."""
    calm = sensor.changes > 1 and sensor.trusted_ppm - ppm > 4 * abs(sensor.step_ppm)
    return calm and ppm <= EMPTY_ROOM_PPM and minute - sensor.trusted_at < AIRING_MIN


def patience_min(sensor: Sensor) -> float:
    """How long its present pause may last, on its own evidence."""
    if sensor.leapt:
        return WARM_UP_MIN
    if sensor.pause_ppm in FULL_SCALE_PPM:
        return UNKNOWN_MIN
    low = is_near_floor(sensor)
    if sensor.resting or (low and sensor.grain_ppm >= COARSE_PPM and sensor.pause_ppm <= EMPTY_ROOM_PPM):
        return REST_MIN
    if sensor.changes < KNOWN_CHANGES:
        return NIGHT_MIN if sensor.pause_ppm <= EMPTY_ROOM_PPM else UNKNOWN_MIN
    longest_min = max(sensor.high_pause_min, sensor.low_pause_min if low else 0.0)
    least_min = max(STUCK_MIN, STUCK_READINGS * sensor.interval_min, MIN_A_PPM_OF_GRAIN * sensor.grain_ppm)
    return min(max(least_min, STUCK_PAUSES * longest_min), NIGHT_MIN)


def is_near_floor(sensor: Sensor) -> bool:
    return sensor.pause_ppm <= sensor.floor_ppm + NEAR_FLOOR_PPM + sensor.grain_ppm


def is_contradicted(sensor: Sensor) -> bool:
    """Whether another sensor, of CO₂ or of motion, shows that the air has not stood still."""
    fine = sensor.changes >= KNOWN_CHANGES and sensor.grain_ppm < COARSE_PPM
    if sensor.busy_spells >= SPELLS and fine and sensor.pause_ppm not in FULL_SCALE_PPM:
        return True
    least_min = max(STUCK_MIN, SILENT_INTERVALS * sensor.interval_min)
    return abs(sensor.witnessed_ppm) > JUMP_PPM and sensor.pause_min >= least_min


def count_motion(sensor: Sensor, minute: int, motion: float) -> None:
    """Only motion that changes counts, as a motion sensor can stick too."""
    if 0 < motion != sensor.motion and minute - sensor.busy_at >= SPELL_MIN:
        sensor.busy_spells = sensor.busy_spells + 1 if minute - sensor.busy_at <= BREAK_MIN else 1
        sensor.busy_at = minute
    sensor.motion = motion


def note_stuck(sensor: Sensor, minute: int, place: int, origin: int, findings: list[RawFinding]) -> None:
    if sensor.stuck != sensor.told_stuck:
        sensor.told_stuck = sensor.stuck
        change, other = Change.STUCK if sensor.stuck else Change.MENDED, -1 if place else origin
        findings.append((change.value, minute, place, other, sensor.pause_ppm, sensor.pause_since))


def is_working(sensor: Sensor, minute: int) -> bool:
    fresh = minute - sensor.trusted_at <= (SILENT_INTERVALS - 1) * sensor.interval_min
    return fresh and sensor.verdict == Verdict.TRUSTED.value
