"""What a topic says: which device speaks, about what, and under which hub."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

HUB_STATE = "/bridge/state"
"""Under Zigbee2MQTT's base topic. Its devices still say `online` after it has died."""
COMPONENTS = ("sensor", "binary_sensor")
"""ESPHome's kinds of entity that measure something."""
CONTROLS = ("switch", "light", "number", "select", "button", "fan", "cover", "update", "text", "lock")
AVAILABILITY = ("availability", "status", "LWT")
COMMANDS = ("set", "get", "command", "config", "debug")
_OF_THE_HUB = re.compile(
    r"^[^/]*/bridge/|/bridge/(?:state|info|devices|groups|log|logging|event|health|extensions|converters"
    r"|definitions|config|request|response)(?:/|$)"
)


@dataclass(frozen=True)
class Vendor:
    name: str
    device: str
    """A pattern for a device's topic. Its group is the device's name."""
    readings: tuple[str, ...]
    """The topics below that which carry its readings."""


VENDORS = (
    Vendor("Tasmota", r"tele/([^/]+)", ("SENSOR",)),
    Vendor("Qingping", r"qingping/([^/]+)", ("up",)),
    Vendor("The Things Stack", r"v3/[^/]+/devices/([^/]+)", ("up",)),
    Vendor("ChirpStack", r"application/[^/]+/device/([^/]+)", ("event/up", "rx")),
)
_READINGS = {below for vendor in VENDORS for below in vendor.readings}


class TopicKind(Enum):
    STATE = auto()
    """JSON with any of its values."""
    VALUE = auto()
    """One value, which the topic names."""
    ENTITY = auto()
    """The same from ESPHome, whose users name entities at will."""
    AVAILABILITY = auto()
    COMMAND = auto()
    OTHER = auto()


def kind_of(below: Sequence[str]) -> TopicKind:
    """`below` is the topic's levels under the device's own."""
    if not below or "/".join(below) in _READINGS:
        return TopicKind.STATE
    match below:
        case [first, *_] if first in COMMANDS or below[-1] in COMMANDS:
            return TopicKind.COMMAND
        case [name]:
            return TopicKind.AVAILABILITY if name in AVAILABILITY else TopicKind.VALUE
        case [component, _] | [component, _, "state"] if component in COMPONENTS:
            return TopicKind.ENTITY
    return TopicKind.OTHER


def device_topic(listed: str) -> str:
    """People list the topic that they see readings on, as tele/air/SENSOR. The device is tele/air."""
    for vendor in VENDORS:
        if match := re.fullmatch(rf"({vendor.device})/(?:{'|'.join(vendor.readings)})", listed):
            return match[1]
    return listed


def vendor_device(topic: str) -> str | None:
    """The device's own topic, if this one lies under a known vendor's."""
    matches = (re.match(rf"({vendor.device})(?:/|$)", topic) for vendor in VENDORS)
    return next((match[1] for match in matches if match), None)


def node_name(topic: str) -> str:
    """Without the first level, which under a hub is the hub's name."""
    topic = device_topic(topic)
    matches = (re.fullmatch(vendor.device, topic) for vendor in VENDORS)
    return next((match[1] for match in matches if match), topic.split("/", 1)[-1].replace("/", "_"))


def is_of_a_hub(topic: str) -> bool:
    return bool(_OF_THE_HUB.search(topic))


def possible_hubs(topic: str) -> list[str]:
    """A base topic may have any number of levels."""
    levels = topic.split("/")
    return ["/".join(levels[:count]) for count in range(1, len(levels))]
