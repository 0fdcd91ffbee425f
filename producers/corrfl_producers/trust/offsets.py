"""Comparing a room's sensors: the offset of each from the first, and whether they disagree or drift."""

from collections.abc import Sequence

from corrfl_producers.trust.findings import Change, RawFinding
from corrfl_producers.trust.relay import place_to_name
from corrfl_producers.trust.sensor import (
    DAY_MIN,
    EMPTY_ROOM_PPM,
    MOST_PPM,
    NIGHT_MIN,
    PLAUSIBLE_PPM,
    SMALL_STEP_PPM,
    Sensor,
)
from corrfl_producers.trust.shortfall import resting_ppm
from corrfl_producers.trust.verdicts import is_working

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


def add_witnessed_step(sensors: Sequence[Sensor], place: int, minute: int) -> None:
    """Add up the steps of the first other sensor that works, and is not this one under another name."""
    sensor = sensors[place]
    for beside in range(len(sensors)):
        other = sensors[beside]
        same = beside == place or (min(place, beside) == 0 and sensor.relayed + other.relayed > 1)
        if not same and is_working(other, minute):
            if other.trusted_at == minute and sensor.plateau_since < minute:
                sensor.witnessed_ppm += other.step_ppm
            return


def compare_with_leader(
    sensors: Sequence[Sensor], place: int, minute: int, origin: int, findings: list[RawFinding]
) -> None:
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
            note_offset(sensor, minute, place, place_to_name(ahead, place, origin), findings)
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


def note_offset(sensor: Sensor, minute: int, place: int, ahead: int, findings: list[RawFinding]) -> None:
    usual_ppm, recent_ppm = sensor.offset_ppm, sensor.recent_offset_ppm
    if sensor.disagrees:
        if max(abs(usual_ppm), abs(recent_ppm)) < AGREE_PPM:
            sensor.disagrees, sensor.drifting_min = False, 0
            findings.append((Change.AGREES.value, minute, place, ahead, usual_ppm, minute))
    elif sensor.apart_min >= APART_MIN or (
        sensor.paired_min >= DISAGREE_MIN and abs(usual_ppm) > DISAGREE_PPM
    ):
        sensor.disagrees = True
        by_ppm = recent_ppm if sensor.apart_min else usual_ppm
        findings.append((Change.DISAGREES.value, minute, place, ahead, by_ppm, minute))
    drift_ppm = usual_ppm - sensor.settled_offset_ppm
    if sensor.paired_min <= SETTLE_MIN:
        sensor.settled_offset_ppm = usual_ppm
    elif abs(drift_ppm) > DRIFT_PPM:
        sensor.settled_offset_ppm, sensor.drifting_min = usual_ppm, DRIFTING_MIN
        findings.append((Change.DRIFTS.value, minute, place, ahead, drift_ppm, minute))


def corrected_ppm(sensor: Sensor, minute: int) -> float:
    """Its trusted reading, as the first sensor would give it."""
    if sensor.paired_min < PAIRED_MIN:
        return sensor.trusted_ppm
    recent = FADE_MIN / (FADE_MIN + minute - sensor.paired_at)
    offset_ppm = sensor.offset_ppm + recent * (sensor.recent_offset_ppm - sensor.offset_ppm)
    whole_ppm = (offset_ppm + 0.5) // 1
    return min(max(sensor.trusted_ppm + whole_ppm, PLAUSIBLE_PPM[0]), MOST_PPM)


def room_ppm(sensors: Sequence[Sensor], place: int, minute: int) -> float:
    """The room's CO₂ by one sensor: on the first sensor's scale if their offset is known, else on its own."""
    sensor = sensors[place]
    scale = sensors[0] if sensor.paired_min >= PAIRED_MIN else sensor
    return min(corrected_ppm(sensor, minute) + scale.shortfall_ppm, MOST_PPM)


def dissent_ppm(sensors: Sequence[Sensor], source: Sensor, minute: int) -> tuple[float, float]:
    """How much more the highest working sensor reads than `source` has given, and by how much that is
    growing.

    Both are 0 while they agree.
    """
    most_ppm, growth_ppm, best_rest_ppm = DISAGREE_PPM, 0.0, MOST_PPM
    for sensor in sensors:
        best_rest_ppm = min(best_rest_ppm, resting_ppm(sensor))
    for sensor in sensors:
        more_ppm = sensor.trusted_ppm + sensor.shortfall_ppm - source.given_ppm
        # One that stays far above outdoor air while another comes down to it is the one that is wrong.
        if sensor.trusted_min >= SETTLE_MIN and best_rest_ppm <= EMPTY_ROOM_PPM:
            more_ppm -= max(resting_ppm(sensor) - EMPTY_ROOM_PPM, 0.0)
        if more_ppm > most_ppm and is_working(sensor, minute):
            most_ppm = more_ppm
            growth_ppm = sensor.trusted_ppm - sensor.smooth_ppm - (source.trusted_ppm - source.smooth_ppm)
    return (most_ppm, max(growth_ppm, 0.0)) if most_ppm > DISAGREE_PPM else (0.0, 0.0)
