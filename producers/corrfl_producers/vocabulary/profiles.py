"""What is known of each vendor: its names for things, and the form of its exports."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Export:
    """A form of table. Columns are named without case or separators, and in order of preference."""

    known_by: tuple[str, ...] = ()
    """It has all these columns."""
    time: tuple[str, ...] = ()
    room: tuple[str, ...] = ()
    device: tuple[str, ...] = ()
    """These name the node even where they are the same in every row."""
    value: tuple[str, ...] = ()
    quantity: tuple[str, ...] = ()
    unit: tuple[str, ...] = ()
    placement: tuple[str, ...] = ()
    """It says whether a device is outdoors."""
    ignored: tuple[str, ...] = ()
    head_counts: tuple[str, ...] = ()
    only: Mapping[str, str] = field(default_factory=dict)
    """Rows with anything else in these columns are no readings."""
    tagged: bool = False
    """In its long form, each further column is a tag: rows that differ in one are different series."""
    entities: bool = False
    """Each series is named after its device and then its quantity."""
    on_change: bool = False
    means: bool = False
    """Each value is the mean of the period that its time opens."""
    from_devices: bool = False
    """It holds whatever devices said, so it is read as the bridge reads them: only known quantities count."""


@dataclass(frozen=True)
class Profile:
    vendor: str
    spellings: Mapping[str, str] = field(default_factory=dict)
    """Patterns in its names, and the usual words for them. They hold in every file and message."""
    exports: tuple[Export, ...] = ()
    file_suffix: str = ""
    """The pattern of what it adds to the name of each exported file."""
    header: str = ""
    """The pattern of its header's line, which starts a further table wherever it comes again."""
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
    Profile("Aranet4", file_suffix=r"_\d{4}-\d\d-\d\dT\d\d[_:]\d\d[_:]\d\d(?:Z|[-+]\d\d[_:]?\d\d)?"),
    Profile("Awair", spellings={r"^voc_(h2|ethanol)_raw$": r"\1_raw", r"^pm10_est$": "pm10"}),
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
    Profile("OpenMQTTGateway", spellings={r"(?<![a-z])temp([cf])$": r"temp_\1"}),
    Profile("Twomes", exports=(Export(known_by=("id", "source"), room=("id",)),)),
    # Its occupancy was read off photographs.
    Profile(
        "UCI Occupancy Detection", exports=(Export(known_by=("humidityratio",), head_counts=("occupancy",)),)
    ),
)


def find_export(columns: Collection[str]) -> Export:
    """The first form that a table with these columns has, or one that says nothing."""
    forms = (export for profile in PROFILES for export in profile.exports)
    return next((export for export in forms if set(export.known_by) <= set(columns)), Export())
