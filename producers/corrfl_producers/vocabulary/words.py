"""The words in a reading's name: those that name a quantity, and those that qualify it."""

import re

EDGES = " _-.:/,|()[]"
"""The characters that separate the words of a name."""
_HEADS = r"occupants?|people|persons?|subjects?|visitors?|students?|attendees?"

QUANTITIES = {
    # A subscript two becomes "?" when a Windows code page cannot hold it.
    "co2": r"co[ _-]?2|co\?|carbon[ _-]?dioxide(?:[ _]\(?co[2?]?\)?)?|kohlendioxid|hiilidioksidi"
    r"|kool(?:stof)?dioxide|k[ou]ldioxid|karbondioksid"
    r"|dioxyde[ _]de[ _]carbone|di[oó]xido[ _]de[ _]carbono|anidride[ _]carbonica",
    "eco2": r"e[ _-]?co2|co2[ _-]?(?:eq?|est|equiv|equivalent|estimated?)"
    r"|(?:eq|equivalent|estimated)[ _-](?:co2|carbon[ _]dioxide)|carbon[ _]dioxide[ _]equivalent",
    "temperature": r"temp|temperature?|temperatura|temperatuur|température|l[äa]mp[öo]tila",
    "humidity": r"(?:rel\.?|relative)?[ _]?(?:humidity|humid?|hum)|rh|(?:luft)?feucht(?:e|igkeit)|humidit[ée]"
    r"|(?:lucht)?vochtigheid|humedad|umidit[àa]|kosteus|luftfuktighet",
    "pressure": r"(?:atmospheric|barometric)?[ _]?(?:pressure|press)|baro|luftdruck",
    "pir": r"pir(?:[ _](?:cnt|count))?|motion(?:[ _](?:detected|count))?|mou?vement|bewegung|beweging"
    r"|(?:occupant[ _])?presence|occupied",
    "occupancy": r"occupancy",
    "people": rf"(?:room[ _])?(?:occupancy|occ|head|{_HEADS})[ _-]?(?:count(?:er)?|cnt|number|num)"
    rf"|(?:number|num|no\.?|nr|n|count)[ _](?:of[ _])?(?:{_HEADS})"
    r"|occupants|people|persons|personen|personnes|pax|attendance|^ground[ _]truth$",
    "light": r"light|illuminance|illumination|luminosity|lux",
    "sound": r"(?:sound|noise)(?:[ _]pressure)?",
    "voc": r"t?vocs?|volatile[ _]organic[ _]compounds?(?:[ _]parts)?",
    "radon": r"radon(?:[ _]short[ _]term[ _]avg)?",
    "pm1": r"pm[ _]?1(?:[._]0)?(?!\d)",
    "pm2_5": r"pm[ _]?2[._,]?5",
    "pm10": r"pm[ _]?10(?:[._]0)?(?!\d)",
    "valve": r"valve(?:[ _](?:frac|position))?",
    "battery": r"batter(?:y|ie|ij)|v?batt?|vdd",
    "voltage": r"(?:battery[ _])?voltage",
    "signal": r"rssi|snr|lqi|signal[ _]strength|wi-?_?fi[ _]signal|link[ _]?quality",
}
"""The pattern of each quantity's names, in lower case."""


def any_word(words: str) -> re.Pattern[str]:
    """Compile a pattern that matches one of `words` whole, between spaces, underscores or punctuation."""
    return re.compile(rf"(?<![^\W_])(?:{words})(?![^\W_])")


PLAIN = any_word(
    r"in|indoors?|inside|room|zone|space|ambient|air|local|sensor|measured|current|actual|dry[ _-]?bulb"
    r"|inst|instant(?:aneous)?|smp|sample|now|live|latest|realtime"
)
"""Words that say no more than that a reading is the room's."""
REFINED = any_word(r"corrected|compensated|calibrated|adjusted|filtered|index")
UNREFINED = any_word(r"raw|uncorrected|uncompensated|uncalibrated|unfiltered")
# A letter after a number may name a class or a height (2d, 2m), so only the usual lengths count.
_LONG_PERIOD = (
    r"(?:8|12|24|48|72)[ _-]?(?:h|hrs?|hours?)|(?:7|14|30)d|\d+[ _-]?(?:days?|weeks?)"
    r"|daily|weekly|monthly|yearly|today|yesterday|twa|tages(?:mittel(?:wert)?|max|min)"
)
_PERIOD = (
    rf"(?:last|past)[ _]hour|(?:(?:last|past|over)[ _])?(?:{_LONG_PERIOD}"
    r"|\d+[ _-]?(?:hrs?|hours?|minutes?|secs?)|\d+mins?"
    r"|(?:[15]|10|15|30|60)[ -]mins?|(?:5|10|15|30|60)m|[136]h|hourly)"
)
_MEAN = (
    r"(?:(?:moving|running|rolling)[ _-]?)?(?:avg|ave|avr|average[ds]?|means?|median)|smooth(?:ed)?|nowcast"
    r"|stel|e?wma|ema|sma|mavg|(?:gleitender[ _])?mittel(?:wert)?|durchschnitt|moy(?:enne)?|gemiddelde?"
    r"|keskiarvo|promedio|medel(?:värde)?"
)
AVERAGED = any_word(
    rf"(?:{_PERIOD}|\d+_mins?|\d+[smhd]|day|hour|week)[ _-]?(?:{_MEAN})"
    rf"|(?:{_MEAN})(?:[ _-]?(?:{_PERIOD}|\d+_mins?|\d+[smhd]|day|hour|week)|\d+)?|{_PERIOD}|ma\d+"
)
"""The words of a mean, with the period that it covers: avg, 15min, mean_1h."""
OVER_HOURS = any_word(rf"(?:{_MEAN})?(?:{_LONG_PERIOD})(?:{_MEAN})?|(?:day|week)[ _-](?:{_MEAN}|max|min)")
EXTREME = any_word(r"high|hi|highest|low|lo|lowest|peak|max|min|maximum|minimum|p9[059]")
CHANNEL_NUMBER = any_word(
    r"(?:ch|chn|chan|channel|kanal|canal|input|port|ai|analog[ _]?input|k|sensor|probe)[ _:.#-]*\d\d?|^#?\d$"
)
"""The input of a logger that a sensor is plugged into: Ch:1, Channel 2."""
SENSOR_NAME = any_word(
    r"[a-z]*\d+[a-z]?|[a-z]{1,2}|[a-z]*(?:room|sensor)|door|window|wall|desk|table|ceiling|floor|shelf|corner"
    r"|front|back|rear|left|right|middle|cent(?:er|re)|top|bottom|upper|lower|north|south|east|west|office"
    r"|lab|kitchen|lobby|hall|one|two|three|main|second(?:ary)?|spare|backup|ref(?:erence)?|old|new|portable"
    r"|probe|monitor|meter|logger|bms|ahu|airthings|airgradient|aranet|awair|netatmo|sensirion|vaisala"
)
"""Words that tell one of a room's sensors from another: a number, a place or a make."""
OUTDOORS = any_word(
    r"outdoors?|outside|exterior|ext[ée]rieure?|(?:open|accu)?weather(?:map)?"
    r"|(?:au(?:ss|ß)en|buiten|ulko)(?:temp[a-z]*)?"
)

CO2_CHIPS = any_word(
    r"scd[ _-]?\d[\dx]|mh[ _-]?z(?:\d\d[a-e]?)?|sense_?air(?:[ _]s8)?|s8|sunrise|cm1106|k30|t67\d\d|ndir"
)
VOC_CHIPS = any_word(
    r"ccs[ _-]?811|sgp[ _-]?\d[\dx]|ens[ _-]?16\d|bme[ _-]?68[\dx]|bsec|iaq[ _-]?core|mq[ _-]?135"
)
"""These chips heat a metal oxide, and estimate what they call CO₂ from other gases."""
CLIMATE_CHIPS = any_word(
    r"sht[ _-]?c?\d[\dx]?d?|[ad]ht[ _-]?\d[\dx]|htu\d\dd?|hdc\d{4}|si70\d\d|am23\d\d"
    r"|ds18[bx]20|tmp1\d\d|bme280"
)
OTHER_CHIPS = any_word(
    r"bmp[ _-]?\d{3}|dps3\d\d|pms[ _-]?[\dx]\d{3}t?|sps30|sen[56][\dx]|bh1750|ltr\d{3}|veml\d{4}|ld24\d\d"
)
CHIPS = (CO2_CHIPS, VOC_CHIPS, CLIMATE_CHIPS, OTHER_CHIPS)

_QUANTITY_PATTERNS = {
    name: re.compile(rf"(?<![^\W_])(?:{aliases})(?:[ _](?:level|concentration|value))?(?![^\W\d_])")
    for name, aliases in QUANTITIES.items()
}


def find_quantity(stem: str) -> tuple[str, str, str]:
    """Split a name into (words before, quantity, words after). With no quantity, that is ("", "", stem).

    A device's name comes first, so the last quantity counts: co2_meter_battery is a battery.
    """
    found = [(m.end(), -m.start(), name) for name, p in _QUANTITY_PATTERNS.items() for m in p.finditer(stem)]
    if not found:
        return "", "", stem
    end, start, quantity = max(found)
    return stem[:-start].strip(EDGES), quantity, stem[end:].strip(EDGES)


def without(text: str, *words: re.Pattern[str]) -> str:
    """Remove every match of `words` from `text`."""
    for pattern in words:
        text = re.sub(rf"[ _-]*{pattern.pattern}", "", text)
    return text.strip(EDGES)


def printable(text: str) -> str:
    """A name from a file or a device must not end a comment's line, or steer the terminal."""
    return "".join(char if char.isprintable() else "?" for char in text)


def slug(text: str) -> str:
    return re.sub(r"[\W_]+", "_", text.lower()).strip("_")
