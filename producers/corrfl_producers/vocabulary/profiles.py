"""What is known of each vendor: its names for things, and the form of its exports."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Profile:
    vendor: str
    spellings: Mapping[str, str] = field(default_factory=dict)
    """Patterns in its names, and the usual words for them. They hold in every file and message."""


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
    ),
    # Each byte of a subscript two becomes an underscore in a topic.
    Profile("ESPHome", spellings={r"(?<![a-z])(e?)co(?:_|___)$": r"\1co2"}),
)
