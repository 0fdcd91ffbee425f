"""The rules of trust, applied reading by reading.

They run as they stand on `Sensor`s, and `compiled.py` compiles them for long blocks. So they use only what
numba knows, and only arithmetic that rounds alike in both. They share one file, as numba's cache watches one.
"""

import math
from collections.abc import Sequence
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from corrfl_producers.trust.sensor import NEVER, PLAUSIBLE_PPM, Sensor, Verdict
from corrfl_schemas.limits import MAX_INTERVAL_MIN

DAY_MIN = 1440
SILENT_INTERVALS = 3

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

PAIRED_MIN = 30
"""An offset is allowed for once two sensors have been compared for this long."""
RECENT_MIN = 20
FADE_MIN = 90
"""After this long alone, a spare has moved half way from its recent offset to its usual one."""
DISAGREE_PPM = 100.0
AGREE_PPM = 70.0
DISAGREE_MIN = 6 * 60
APART_PPM = 400.0
APART_MIN = 60
DRIFT_PPM = 100.0
SETTLE_MIN = 2 * DAY_MIN
DRIFTING_MIN = 3 * DAY_MIN
TAKEN_OVER_MIN = 15
"""A spare that stands in for less is not worth a word."""
SAME_PPM = 0.51


class Change(IntEnum):
    STUCK = 0
    MENDED = 1
    DISAGREES = 2
    AGREES = 3
    DRIFTS = 4
    TAKES_OVER = 5


Noted = tuple[int, int, int, int, float, int]
"""A `Finding`, with places for names, and −1 for no other sensor."""


def judge_block(
    sensors: Sequence[Sensor],
    relayed: bool,
    minutes: Sequence[int],
    readings: Sequence[Sequence[float]],
    motion: Sequence[float],
    co2: NDArray[np.float64],
    sources: NDArray[np.int64],
    verdicts: NDArray[np.int8],
) -> list[Noted]:
    """Fill in `co2`, `sources` and `verdicts` for the (minutes, sensors) `readings`."""
    noted = [(0, 0, 0, 0, 0.0, 0)][:0]  # Numba tells a list's type from its first item.
    places = range(len(sensors))
    for row in range(len(minutes)):
        minute = minutes[row]
        for place in places:
            sensor, ppm = sensors[place], readings[row][place]
            if not math.isnan(motion[row]):
                count_motion(sensor, minute, motion[row])
            if not math.isnan(ppm):
                verdicts[row, place] = sensor.verdict = judge(sensor, minute, ppm).value
        origin = trace_relay(sensors, minute) if relayed else -1
        for place in places:
            mind_stuck(sensors[place], minute, place, origin, noted)
            if len(sensors) > 1:
                witness(sensors, place, minute)
                compare(sensors, place, minute, origin, noted)
        for place in places:
            sensor = sensors[place]
            fresh = sensor.trusted_at == sensor.heard_at == minute and not sensor.stuck
            if fresh and is_needed(sensors, place, minute) and (not relayed or may_relieve(sensors, place)):
                co2[row], sources[row] = corrected_ppm(sensor, minute), place
                mind_source(sensors, place, minute, origin, noted)
                break
    return noted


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
        sensor.stuck = sensor.stuck or sensor.pause_min >= patience_min(sensor) or is_found_out(sensor)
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


def is_found_out(sensor: Sensor) -> bool:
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


def mind_stuck(sensor: Sensor, minute: int, place: int, origin: int, noted: list[Noted]) -> None:
    if sensor.stuck != sensor.told_stuck:
        sensor.told_stuck = sensor.stuck
        change, other = Change.STUCK if sensor.stuck else Change.MENDED, -1 if place else origin
        noted.append((change.value, minute, place, other, sensor.pause_ppm, sensor.pause_since))


def is_working(sensor: Sensor, minute: int) -> bool:
    fresh = minute - sensor.trusted_at <= (SILENT_INTERVALS - 1) * sensor.interval_min
    return fresh and sensor.verdict == Verdict.TRUSTED.value


def witness(sensors: Sequence[Sensor], place: int, minute: int) -> None:
    """Add up the steps of the first other sensor that works, and is not this one under another name."""
    sensor = sensors[place]
    for beside in range(len(sensors)):
        other = sensors[beside]
        same = beside == place or (min(place, beside) == 0 and sensor.relayed + other.relayed > 1)
        if not same and is_working(other, minute):
            if other.trusted_at == minute and sensor.pause_since < minute:
                sensor.witnessed_ppm += other.step_ppm
            return


def compare(sensors: Sequence[Sensor], place: int, minute: int, origin: int, noted: list[Noted]) -> None:
    """Learn a sensor's offset from the first one before it that works."""
    sensor = sensors[place]
    if not is_working(sensor, minute):
        return
    for ahead in range(place):
        leader = sensors[ahead]
        if leader.stuck and not leader.changes and minute - sensor.paired_at <= NIGHT_MIN:
            sensor.paired_min = 0  # It never worked, so all that it taught was wrong.
        if not is_working(leader, minute):
            continue
        # While one stands still and the other moves, one of them may be stuck.
        in_doubt = max(abs(leader.witnessed_ppm), abs(sensor.witnessed_ppm)) > 2 * SMALL_STEP_PPM
        earlier, later = min(leader.trusted_at, sensor.trusted_at), max(leader.trusted_at, sensor.trusted_at)
        both_read = leader.trusted_ppm > 0 and sensor.trusted_ppm > 0
        if (
            both_read
            and not in_doubt
            and later == minute < earlier + min(leader.interval_min, sensor.interval_min)
        ):
            weight_min = min(minute - sensor.paired_at, max(leader.interval_min, sensor.interval_min))
            learn_offset(sensor, minute, corrected_ppm(leader, minute) - sensor.trusted_ppm, weight_min)
            mind_offset(sensor, minute, place, named(ahead, place, origin), noted)
        return


def learn_offset(sensor: Sensor, minute: int, offset_ppm: float, weight_min: int) -> None:
    sensor.paired_min += weight_min
    sensor.offset_ppm += (offset_ppm - sensor.offset_ppm) * weight_min / min(sensor.paired_min, DAY_MIN)
    gap_min = minute - sensor.paired_at
    share = max(gap_min / (gap_min + RECENT_MIN), weight_min / sensor.paired_min)
    sensor.recent_offset_ppm += (offset_ppm - sensor.recent_offset_ppm) * share
    sensor.paired_at, sensor.drifting_min = minute, max(0, sensor.drifting_min - weight_min)
    apart = abs(sensor.recent_offset_ppm) > APART_PPM
    sensor.apart_min = sensor.apart_min + weight_min if apart else 0


def mind_offset(sensor: Sensor, minute: int, place: int, ahead: int, noted: list[Noted]) -> None:
    usual_ppm, recent_ppm = sensor.offset_ppm, sensor.recent_offset_ppm
    if sensor.disagrees:
        if max(abs(usual_ppm), abs(recent_ppm)) < AGREE_PPM:
            sensor.disagrees, sensor.drifting_min = False, 0
            noted.append((Change.AGREES.value, minute, place, ahead, usual_ppm, minute))
    elif sensor.apart_min >= APART_MIN or (
        sensor.paired_min >= DISAGREE_MIN and abs(usual_ppm) > DISAGREE_PPM
    ):
        sensor.disagrees = True
        by_ppm = recent_ppm if sensor.apart_min else usual_ppm
        noted.append((Change.DISAGREES.value, minute, place, ahead, by_ppm, minute))
    drift_ppm = usual_ppm - sensor.settled_offset_ppm
    if sensor.paired_min <= SETTLE_MIN:
        sensor.settled_offset_ppm = usual_ppm
    elif abs(drift_ppm) > DRIFT_PPM:
        sensor.settled_offset_ppm, sensor.drifting_min = usual_ppm, DRIFTING_MIN
        noted.append((Change.DRIFTS.value, minute, place, ahead, drift_ppm, minute))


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


def mind_source(sensors: Sequence[Sensor], place: int, minute: int, origin: int, noted: list[Noted]) -> None:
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
            pair = named(place, other, origin), named(other, place, origin)
            noted.append((Change.TAKES_OVER.value, minute, pair[0], pair[1], offset_ppm, minute))
    sensor.in_charge = True


def corrected_ppm(sensor: Sensor, minute: int) -> float:
    """Its trusted reading, as the first sensor would give it."""
    if sensor.paired_min < PAIRED_MIN:
        return sensor.trusted_ppm
    recent = FADE_MIN / (FADE_MIN + minute - sensor.paired_at)
    offset_ppm = sensor.offset_ppm + recent * (sensor.recent_offset_ppm - sensor.offset_ppm)
    whole_ppm = (offset_ppm + 0.5) // 1
    return min(max(sensor.trusted_ppm + whole_ppm, PLAUSIBLE_PPM[0]), PLAUSIBLE_PPM[1])


def trace_relay(sensors: Sequence[Sensor], minute: int) -> int:
    """The place of the *origin*, whose readings the first sensor passes on, or −1. They are stuck as one."""
    relay, origin, most = sensors[0], -1, 0
    for place in range(1, len(sensors)):
        sensor = sensors[place]
        if sensor.heard_at == minute == relay.heard_at:
            sensor.relayed = sensor.relayed + 1 if abs(sensor.pause_ppm - relay.pause_ppm) < SAME_PPM else 0
        if sensor.relayed > most:
            origin, most = place, sensor.relayed
    if origin > 0 and abs(sensors[origin].pause_ppm - relay.pause_ppm) >= SAME_PPM:
        return -1 if relay.stuck else origin
    if origin > 0 and (relay.stuck or sensors[origin].stuck):
        relay.stuck = sensors[origin].stuck = True
        relay.verdict = sensors[origin].verdict = Verdict.STUCK.value
    return origin


def may_relieve(sensors: Sequence[Sensor], place: int) -> bool:
    """Whether a sensor may stand in for a relay: one that lies, or fell silent together with its origin.

    A relay that stops while its origin goes on was stopped on purpose. A sender may hold a value between
    readings, so only one that has changed is known to be new.
    """
    relay = sensors[0]
    if place == 0 or sensors[place].step_ppm == 0:
        return place == 0
    most = 0
    for sensor in sensors:
        most = max(most, sensor.relayed)
    for sensor in sensors:
        if sensor.relayed == most > 0 and sensor.trusted_at <= relay.trusted_at:
            return True
    return relay.verdict > Verdict.TRUSTED.value


def named(place: int, other: int, origin: int) -> int:
    """People know a relay by its origin."""
    return origin if place == 0 and 0 < origin != other else place
