"""Labels from an unknown sender, as a *relay*: a first sensor that may pass on another's readings."""

from collections.abc import Sequence

from corrfl_producers.trust.sensor import Sensor, Verdict

RELAY = "/labels"
"""Its name among the sensors. No node has such a name."""
SAME_PPM = 0.51


def trace_relay(sensors: Sequence[Sensor], minute: int) -> int:
    """The place of the *origin*, whose readings the first sensor passes on, or −1.

    If either is stuck, both are marked stuck.
    """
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


def may_replace_relay(sensors: Sequence[Sensor], place: int) -> bool:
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


def place_to_name(place: int, other: int, origin: int) -> int:
    """People know a relay by its origin."""
    return origin if place == 0 and 0 < origin != other else place
