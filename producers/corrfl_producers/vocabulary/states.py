"""The words and codes that devices send in place of a number, and the statuses that void a reading."""

import re
from collections.abc import Iterable, Mapping

from corrfl_producers.vocabulary.profiles import PROFILES
from corrfl_producers.vocabulary.words import any_word, slug

_ON = "on true yes open detected occupied active present motion trigger"
_OFF = "off false no closed clear unoccupied inactive absent vacant idle"
STATES = dict.fromkeys(_ON.split(), 1.0) | dict.fromkeys(_OFF.split(), 0.0)
"""The words that mean on or off for any channel, in lower case."""
ABSENT = {"", "-", "--", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"}
ABSENT |= {"---", "unavailable", "unknown", "undefined"}
"""The words for a missing value, in lower case."""

_MOTION = (
    r"(?:(?:small|large)_?)?(?:motion|move|movement|moving|presence|occupancy|activity)(?:_?detected)?"
    r"|detect(?:ed|ion)?|trigger(?:ed)?|tripped|occ|occupied|present|active|alarm|someone|in_use"
    r"|bewegung|belegt|anwesend"
)
_SOMEONE = re.compile(_MOTION)
_NOBODY = re.compile(
    rf"(?:no|not|non|un|keine?|nicht)_?(?:{_MOTION}|one|body)"
    r"|normal|cleared|quiet|empty|free|standby|absence|frei|abwesend"
)

_FAULTS = (
    r"down|stale|faults?|faulty|faulted|fail(?:ed|ure)?|err|errors?|bad|invalid|unreliable|uncertain|offline"
    r"|disabled|disconnected|dead|timeout|timed_out|unavailable|overridden|out_of_service|warm(?:ing)?_?up"
    r"|comms?_(?:loss|lost)|no_(?:sensor|data|response|signal)|not_(?:ok|connected|valid|available)|nok"
    r"|(?:open|shorted)_loop|fehler|störung|ungültig|défaut|^com$|unplugged|unreachable"
)
_FAULT = any_word(_FAULTS)
_NO_FAULT = any_word(
    rf"(?:no|not|keine?|fan|filter|damper|pump|heater)_(?:{_FAULTS})|(?:{_FAULTS})_(?:false|0|none|free)"
    r"|(?:cool|ramp)_down"
)
"""These deny a fault, or are about the ventilation and not the sensor."""


def read_state(text: str, channel: str) -> float | None:
    """Return 1 or 0 if `text` is a word for on or off in this channel, and None if it is not.

    Motion sensors have words of their own, such as `normal` and `no motion`. Tuya's say `none`, in lower
    case, while `None` is how Python prints a missing value.
    """
    if (state := STATES.get(text.strip().lower())) is not None or channel != "pir":
        return state
    if text == "none" or _NOBODY.fullmatch(slug(text)):
        return 0.0
    return 1.0 if _SOMEONE.fullmatch(slug(text)) else None


def state_codes(quantity: str, device_names: Iterable[str]) -> Mapping[float, float]:
    """Map a vendor's numeric codes for `quantity` to readings. The vendor is known by the device's names."""
    keys = [f"_{slug(name)}" for name in device_names]
    for profile in PROFILES:
        codes = profile.codes
        if codes and codes.quantity == quantity and any(key.endswith(f"_{codes.known_by}") for key in keys):
            return codes.readings
    return {}


def is_fault(status: str) -> bool:
    """Whether a status such as `{down,stale}` or `BadCommFailure` says that the value is no measurement.

    An alarm is not a fault: it is raised by a true reading that is high.
    """
    words = slug(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", status[:200]))
    return "{null}" in status or bool(_FAULT.search(_NO_FAULT.sub("", words)))
