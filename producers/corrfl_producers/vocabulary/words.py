"""The words of a reading's name: the quantity, and those that qualify it."""

import re

EDGES = " _-.:/,|()[]"
_HEADS = r"occupants?|people|persons?|subjects?|visitors?|students?|attendees?"

QUANTITIES = {
    # A subscript two becomes "?" when a Windows code page cannot hold it.
    "co2": r"co[ _-]?2|co\?|carbon[ _-]?dioxide|kohlendioxid|hiilidioksidi|kool(?:stof)?dioxide"
    r"|k[ou]ldioxid|karbondioksid|dioxyde[ _]de[ _]carbone|di[oó]xido[ _]de[ _]carbono|anidride[ _]carbonica",
    "eco2": r"e[ _-]?co2|co2[ _-]?(?:eq?|est|equiv|equivalent|estimated?)"
    r"|(?:eq|equivalent|estimated)[ _-](?:co2|carbon[ _]dioxide)|carbon[ _]dioxide[ _]equivalent",
    "temperature": r"temp|temperature?|temperatura|temperatuur|température|l[äa]mp[öo]tila",
    "humidity": r"(?:rel\.?|relative)?[ _]?(?:humidity|humid|hum)|rh|(?:luft)?feucht(?:e|igkeit)|humidit[ée]"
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
    "voc": r"t?vocs?|volatile[ _]organic[ _]compounds(?:[ _]parts)?",
    "radon": r"radon(?:[ _]short[ _]term[ _]avg)?",
    "pm1": r"pm[ _]?1(?:[._]0)?(?!\d)",
    "pm2_5": r"pm[ _]?2[._,]?5",
    "pm10": r"pm[ _]?10(?:[._]0)?(?!\d)",
    "valve": r"valve(?:[ _](?:frac|position))?",
    "battery": r"batter(?:y|ie|ij)|v?batt?|vdd",
    "voltage": r"(?:battery[ _])?voltage",
    "signal": r"rssi|snr|lqi|signal[ _]strength|wi-?_?fi[ _]signal|link[ _]?quality",
}


def any_word(words: str) -> re.Pattern[str]:
    """Matches one of `words` whole, between spaces, underscores or punctuation."""
    return re.compile(rf"(?<![^\W_])(?:{words})(?![^\W_])")


PLAIN = any_word(
    r"in|indoors?|inside|room|zone|space|ambient|air|local|sensor|measured|current|actual|dry[ _-]?bulb"
)
"""Words that say no more than that a reading is the room's."""
REFINED = any_word(r"corrected|compensated|calibrated|adjusted|filtered|index")
UNREFINED = any_word(r"raw|uncorrected|uncompensated|uncalibrated|unfiltered")
AVERAGED = any_word(r"avg|average|mean|median|smoothed")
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
"""They heat a metal oxide, and what they call CO₂ is worked out from other gases."""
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
    """What stands before the quantity, the quantity, and what follows. Without one, all of it follows.

    Names run from the device to the quantity, so the last one counts: co2_meter_battery is a battery.
    """
    found = [(m.end(), -m.start(), name) for name, p in _QUANTITY_PATTERNS.items() for m in p.finditer(stem)]
    if not found:
        return "", "", stem
    end, start, quantity = max(found)
    return stem[:-start].strip(EDGES), quantity, stem[end:].strip(EDGES)


def without(text: str, *words: re.Pattern[str]) -> str:
    for pattern in words:
        text = re.sub(rf"[ _-]*{pattern.pattern}", "", text)
    return text.strip(EDGES)


def slug(text: str) -> str:
    return re.sub(r"[\W_]+", "_", text.lower()).strip("_")
