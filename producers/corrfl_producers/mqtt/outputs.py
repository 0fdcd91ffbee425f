"""The topics that the bridge publishes, and their description for Home Assistant."""

import json
import re
import zlib
from dataclasses import dataclass
from urllib.parse import quote

from corrfl_schemas.weights import WeightsRecord

EXPIRY_S = 240
"""Home Assistant shows a forecast as unavailable this long after the last one."""
LABEL_EXPIRY_S = 1800


@dataclass(frozen=True)
class Outputs:
    prefix: str
    discovery_prefix: str

    @property
    def status(self) -> str:
        return f"{self.prefix}/status"

    def of(self, room: str, what: str) -> str:
        return f"{self.prefix}/{room}/{what}"

    def model(self, record: WeightsRecord) -> str:
        """It ends as the Kafka key does, so the broker retains what compaction would keep."""
        return self.of(record.room, "models/" + quote(record.key.decode().partition("/")[2]))

    def discovery(self, room: str) -> dict[str, bytes]:
        """By topic, the retained messages that make the room a device with two sensors."""
        # Ids may hold only ASCII, and the checksum keeps apart the rooms that differ in nothing else.
        name = f"corrfl_{re.sub(r'[^a-zA-Z0-9]+', '_', room)}_{zlib.crc32(self.of(room, '').encode()):08x}"
        sensors = {"forecast": ("CO₂ forecast", EXPIRY_S), "label": ("CO₂", LABEL_EXPIRY_S)}
        return {
            f"{self.discovery_prefix}/sensor/{name}/{what}/config": json.dumps(
                {
                    "name": title,
                    "unique_id": f"{name}_{what}",
                    "state_topic": self.of(room, what),
                    "value_template": "{{ value_json.co2 }}",
                    "device_class": "carbon_dioxide",
                    "unit_of_measurement": "ppm",
                    "suggested_display_precision": 0,
                    "expire_after": expiry_s,
                    "availability_topic": self.status,
                    "device": {"identifiers": [name], "name": f"CorrFL {room}", "suggested_area": room},
                    "origin": {"name": "corrfl-stream"},
                }
            ).encode()
            for what, (title, expiry_s) in sensors.items()
            if self.discovery_prefix
        }
