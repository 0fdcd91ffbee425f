"""What is no reading of the room's air, and why."""

import re
from dataclasses import dataclass

from corrfl_producers.vocabulary.words import OUTDOORS, VOC_CHIPS, any_word

DIAGNOSTIC = "it is about the device, not the room"
CHIP_TEMPERATURE = "it is the temperature of the device's own chip"
SETTING = "it is a set point or a setting, not a reading"
ESTIMATED_CO2 = "it is an estimate from other gases (eCO₂), not measured CO₂"
GRID_CO2 = "it is the CO₂ of making electricity, not of the air"
OUTDOOR_AIR = "it is outdoor air"
HEAD_COUNT = "a count of people is ground truth, which a running building lacks"
COMPUTED = "it is computed from other readings, perhaps later ones"
NOT_A_SENSOR = "it is a lamp, a switch, a control or an update, not a sensor"
UNKNOWN = "its name is not that of a known quantity of the room"


@dataclass(frozen=True)
class _Rule:
    why: str
    quantities: tuple[str, ...] | None
    """None for every known quantity; "" stands for a name without one."""
    before: str | None = None
    after: str | None = None
    """Patterns of words on that side of the quantity. With neither, the quantity alone decides."""

    def holds(self, before: str, quantity: str, after: str) -> bool:
        if not (quantity if self.quantities is None else quantity in self.quantities):
            return False
        sides = [(words, text) for words, text in ((self.before, before), (self.after, after)) if words]
        return not sides or any(any_word(words).search(text) for words, text in sides)


_OUTDOORS = rf"{OUTDOORS.pattern}|out|ext|external|oa"
_SET_POINTS = r"set[ _-]?points?|setpt|stpt|target|threshold|offset|calibration|sollwert"
_HEALTH = (
    r"uptime|firmware|fw|version|heap|boot(?:[ _]?count)?|restarts?|reboots?|wi-?_?fi|ssid"
    r"|ip[ _]address|tamper|last[ _]seen|f[ _]?cnt|f[ _]?port|outage[ _]count|error[ _](?:code|count)"
)
_OPTIONS = r"timeout|sensitivity|precision|interval|delay|baseline|abc|asc|calibrate"
_GRID = r"intensity|emissions?|emitted|footprint|saved|savings?|avoided|grid|electricity|fossil|kg|kwh"
_TRENDS = r"slope|trend|delta|forecast|predicted"
_WORKED_OUT = (
    r"pred|prediction|next|future|prev|norm|scaled|(?:lag|lead|shift|rolling|t\+)(?:[ _]?\d+[a-z]*)?"
)

# The first rule that holds gives the reason. A device may be called anything, and its name comes first, so
# most words count only after the quantity.
_RULES = (
    _Rule(DIAGNOSTIC, ("battery", "voltage", "signal")),
    _Rule(HEAD_COUNT, ("people",)),
    _Rule(GRID_CO2, ("co2", "eco2"), r"grid|electricity|fossil|avoided|saved", _GRID),
    _Rule(ESTIMATED_CO2, ("eco2",)),
    _Rule(ESTIMATED_CO2, ("co2",), VOC_CHIPS.pattern, VOC_CHIPS.pattern),
    _Rule(DIAGNOSTIC, None, after=rf"{_HEALTH}|errors?|fault|accuracy|connected|identify"),
    _Rule(DIAGNOSTIC, None, after=r"(?:serial|led|altitude|power|energy|memory|duration|distance|cooldown)$"),
    _Rule(DIAGNOSTIC, ("co2",), after=r"(?:brightness|sensor[ _]counter|loop[ _]time|resistance|adc|ip)$"),
    _Rule(DIAGNOSTIC, ("co2",), r"status", r"status|age|runtime"),
    _Rule(
        SETTING, None, rf"{_SET_POINTS}|limit|alarm|desired", rf"{_SET_POINTS}|{_OPTIONS}|limit|alarm|sp|set"
    ),
    _Rule(SETTING, ("co2", "temperature", "humidity"), after=r"(?:demand|cmd|command|warning|alert)$"),
    _Rule(SETTING, ("temperature",), r"(?:colou?r|set|comfort|eco|away)$", r"unit|scale|display"),
    _Rule(
        CHIP_TEMPERATURE,
        ("temperature",),
        r"cpu|(?:internal|esp(?:32|8266)?|chip|core|mcu|soc|die|board|pcb|device|processor|battery)$",
        r"cpu|internal|chip|mcu|board|pcb",
    ),
    _Rule(OUTDOOR_AIR, None, _OUTDOORS, _OUTDOORS),
    _Rule(COMPUTED, None, r"^(?:forecast|predicted)", rf"(?:{_TRENDS}|{_WORKED_OUT})$"),
    _Rule(COMPUTED, ("humidity",), after=r"ratio"),
    _Rule(DIAGNOSTIC, ("",), after=_HEALTH),
    _Rule(SETTING, ("",), after=rf"{_SET_POINTS}|{_OPTIONS}"),
    _Rule(GRID_CO2, ("",), after=r"carbon[ _]intensity|fossil"),
    _Rule(OUTDOOR_AIR, ("co2",), after=r"background"),
    _Rule(OUTDOOR_AIR, ("",), after=rf"{OUTDOORS.pattern}|oat|oaco2|t[ _]out"),
)

_OTHER_THINGS = any_word(
    rf"supply|exhaust|extract|return|duct|status|dew|dewpoint|abs|absolute|water|soil|min|max|minimum|maximum"
    rf"|diff|differential|ratio|{_TRENDS}|wet[ _-]?bulb|feels[ _]like|apparent|std|stddev|cpu"
    r"|discharge|mixed[ _]air|number[ _]concentration"
)
_OTHER_TEMPERATURES = any_word(r"flow|coil|surface|globe|fridge|freezer|(?:drive|disk)[ _]\d+")


def why_left_out(before: str, quantity: str, after: str, unit: str) -> str:
    """Nothing, for a name that may be a channel. The parts are those of `find_quantity`."""
    if quantity in ("co2", "eco2") and re.search(r"(?i)wh|^(?:k?g|t)$", unit):
        return GRID_CO2
    return next((rule.why for rule in _RULES if rule.holds(before, quantity, after)), "")


def is_look_alike(before: str, quantity: str, after: str) -> bool:
    """Whether the name is of something real, but not of the room's own quantity: supply_temp, co2_max."""
    graded = quantity != "voc" and any_word("index|score|quality|rating|iaq|aqi|peak").search(after)
    rest = f"{before} {after}"
    of_a_thing = quantity == "temperature" and _OTHER_TEMPERATURES.search(rest)
    return bool(graded or of_a_thing or _OTHER_THINGS.search(rest))
