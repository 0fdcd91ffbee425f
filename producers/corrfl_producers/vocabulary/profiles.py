"""What is known of each vendor: its names for things, and the form of its exports."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Export:
    """The form of a vendor's table. Most fields list the columns that have that role, the likeliest first.

    Columns are named in lower case, without separators.
    """

    known_by: tuple[str, ...] = ()
    """A table has this form if it has all these columns."""
    time: tuple[str, ...] = ()
    room: tuple[str, ...] = ()
    device: tuple[str, ...] = ()
    """These columns name the node even if they are the same in every row."""
    value: tuple[str, ...] = ()
    quantity: tuple[str, ...] = ()
    unit: tuple[str, ...] = ()
    placement: tuple[str, ...] = ()
    """These columns say whether a device is outdoors."""
    outdoors: tuple[str, ...] = ()
    """These readings are of outdoor air, though their names do not say so."""
    status_bits: int = 0
    """If a status is given as a number, any of these bits in it marks a fault."""
    ignored: tuple[str, ...] = ()
    head_counts: tuple[str, ...] = ()
    only: Mapping[str, str] = field(default_factory=dict)
    """A row is a reading only if it has these values in these columns."""
    tagged: bool = False
    """In a long table, every other column is a tag, and rows that differ in a tag are different series."""
    entities: bool = False
    """Each series is named after its device and then its quantity."""
    on_change: bool = False
    """A row is written only when a value changes."""
    means: bool = False
    """Each value is the mean of the period that starts at its time."""
    from_devices: bool = False
    """The table holds whatever devices sent, so only known quantities count, as on the bridge."""


@dataclass(frozen=True)
class Codes:
    """The numbers that a vendor's devices send for the states of one quantity."""

    known_by: str
    """A device is this vendor's if one of its names ends in this."""
    quantity: str
    readings: Mapping[float, float]
    """The reading that each code stands for. Other numbers stand for themselves."""


@dataclass(frozen=True)
class Profile:
    vendor: str
    spellings: Mapping[str, str] = field(default_factory=dict)
    """Patterns in the vendor's names, and the usual words for them. They apply to every file and message."""
    relays: str = ""
    """The pattern of its models that switch power, and so report their own temperature."""
    codes: Codes | None = None
    exports: tuple[Export, ...] = ()
    file_suffix: str = ""
    """The pattern of what the vendor adds to the name of each exported file."""
    header: str = ""
    """The pattern of its header line. Each time a different one comes, another table starts."""
    annotation: str = ""
    """The pattern of lines that are neither header nor rows."""


_FLUX_COLUMNS = ("table", "start", "stop")
_ENTITIES_IN_INFLUX = Export(
    known_by=("entityid", "domain", "value"),
    value=("value", "mean", "meanvalue", "median", "last"),
    quantity=("entityid",),
    unit=("unitofmeasurementstr", "measurement", "name"),
    ignored=(*_FLUX_COLUMNS, "tags", "friendlyname", "source"),
    only={"field": "value"},
    entities=True,
    from_devices=True,
)
"""Home Assistant names each measurement for its unit."""

PROFILES = (
    Profile(
        "AirGradient",
        spellings={
            r"(?i)(?<![a-z])rco2": "co2 ",
            r"(?<![A-Za-z])(?:atmp|ATMP)(?![a-z])": "temperature ",
            r"(?<![A-Za-z])(?:rhum|RHUM)(?![a-z])": "humidity ",
            r"(?i)(?<![a-z])pm01(?!\d)": "pm1 ",
            r"(?i)(?<![a-z])pm02(?!\d)": "pm2.5 ",
        },
        exports=(
            Export(
                known_by=("sensorid", "utcdatetime"),
                room=("locationname",),
                device=("sensorid",),
                placement=("locationtype",),
                ignored=("locationid", "locationgroup"),
                from_devices=True,
            ),
        ),
    ),
    Profile("Ambient Weather", spellings={r"(?:(?<![a-z])pm_in_(\w+))?_aqin$": r"\1"}),
    Profile("Aranet4", file_suffix=r"_\d{4}-\d\d-\d\dT\d\d[_:]\d\d[_:]\d\d(?:Z|[-+]\d\d[_:]?\d\d)?"),
    Profile("Awair", spellings={r"^voc_(h2|ethanol)_raw$": r"\1_raw", r"^pm10_est$": "pm10"}),
    Profile(
        "Ecowitt",
        spellings={
            # All that its CO₂ monitor measures ends in _co2.
            r"(?i)(?<![a-z])tf[ _]co2c?$": "temperature",
            r"(?i)(?<![a-z])pm4([ _]\w+)?[ _]co2$": r"pm4\1",
            r"(?i)(?<![a-z])(humi|batt|pm\d+(?:[ _]\w*(?:24h|aqi))?)[ _]co2$": r"\1",
            r"(?i)^(temp|rh|humidity)[ _]co2$": r"\1",
            r"(?i)(?<=_)(?:real|24h)aqi$": "aqi",
            r"(?<![a-z])tempin([cf])?$": r"console_temp_\1",
            r"(?<![a-z])(humidity|co2)in(?![a-z])": r"console_\1",
        },
        exports=tuple(
            Export(known_by=("humidityin", indoors), outdoors=("temp", "tempf", "tempc", "humidity"))
            for indoors in ("tempinf", "tempinc", "tempin")
        ),
    ),
    # Its occupancy is 0 for nobody, 1 for movement and 2 for somebody who stays. It is no count.
    Profile("Elsys", codes=Codes(known_by="vdd", quantity="occupancy", readings={2: 1})),
    Profile(
        "ESPHome",
        spellings={
            r"/(?:binary_)?sensor/([^/]+)/state$": r"/\1",
            # Each byte of a subscript two becomes an underscore in a topic.
            r"(?<![a-z])(e?)co(?:_|___)$": r"\1co2",
            r"pm_+(\d[_\d]*?)_+u?m_weight_concentration$": r"pm\1",
        },
    ),
    Profile("Grafana", file_suffix=r"-data-(?:as-[a-z]+-)?\d[-\d _:,.APM]+"),
    Profile(
        "Home Assistant",
        exports=(
            _ENTITIES_IN_INFLUX,
            replace(_ENTITIES_IN_INFLUX, known_by=("entityid", "measurement", "tags")),
            Export(
                known_by=("entityid", "state"),
                value=("state",),
                quantity=("entityid",),
                entities=True,
                on_change=True,
                from_devices=True,
            ),
            Export(
                known_by=("statisticid",),
                time=("start", "startts"),
                value=("mean", "state"),
                quantity=("statisticid",),
                ignored=("min", "max", "sum", "id", "source", "name"),
                entities=True,
                means=True,
                from_devices=True,
            ),
        ),
    ),
    Profile(
        "InfluxDB 2",
        exports=(
            Export(
                known_by=("result", "table", "time"),
                device=("topic", "host"),
                ignored=_FLUX_COLUMNS,
                tagged=True,
                from_devices=True,
            ),
        ),
        header=r'(?:"")?[,;\t]?"?result"?[,;\t]"?table"?[,;\t]',
        annotation=r'(?:.*[,;\t])?"?#(?:group|datatype|default|constant)\b',
    ),
    Profile(
        "InfluxDB 1",
        exports=(
            Export(
                known_by=("measurement", "tags", "time"),
                ignored=("tags",),
                device=("topic", "host"),
                tagged=True,
                from_devices=True,
            ),
        ),
        header=r"name[,;\t](?:tags[,;\t])?time[,;\t]",
    ),
    Profile("Milesight", spellings={r"^pir_stat(?:us|e)$": "pir"}),
    # Its status bits are disabled (1), fault (2), down (4), stale (16), overridden (32) and null (64).
    Profile("Niagara", exports=(Export(known_by=("trendflags", "status"), status_bits=0b1110111),)),
    Profile("OpenMQTTGateway", spellings={r"(?<![a-z])temp([cf])$": r"temp_\1"}),
    Profile(
        "Shelly",
        spellings={r"(?<![A-Za-z])t([CF])$": r"temp °\1"},
        relays=r"shelly[ _-]?(?:plus|pro)?[ _-]?(?:[1-4]|em|plug|switch|dimmer|rgbw|mini|pm)[a-z\d]*"
        r"|(?:cover|light|rgbw?|em1?):\d",
    ),
    Profile("Twomes", exports=(Export(known_by=("id", "source"), room=("id",)),)),
    # Its occupancy was read off photographs.
    Profile(
        "UCI Occupancy Detection", exports=(Export(known_by=("humidityratio",), head_counts=("occupancy",)),)
    ),
    Profile(
        "Z-Wave JS",
        spellings={
            r"(?i)motion[ _]sensor[ _]status$": "motion",
            r"(?i)particulate[ _]matter[ _](2\.?5|10)$": r"pm\1",
        },
        codes=Codes(known_by="motion_sensor_status", quantity="pir", readings={7: 1, 8: 1}),
    ),
)


def find_export(columns: Collection[str]) -> Export:
    """Return the first form that a table with these columns has, or an empty one."""
    forms = (export for profile in PROFILES for export in profile.exports)
    return next((export for export in forms if set(export.known_by) <= set(columns)), Export())
