"""Simulated rooms with their devices, and a real `corrfl run` whose minutes pass when the test says."""

import json
import random
import subprocess
import time
from datetime import UTC, datetime

from testbed.site_process import Running
from testbed.stack import CORRFL, get, wait_for

ROOMS = ("office", "hall", "store")
FRESH_PPM, FULL_PPM = 430, 1500


class Air:
    """It nears `FULL_PPM` while people are in, and `FRESH_PPM` while they are not."""

    def __init__(self):
        self.ppm, self.random = FRESH_PPM, random.Random(0)

    def minute(self, occupied):
        """What the CO₂ sensor reads."""
        self.ppm += ((FULL_PPM if occupied else FRESH_PPM) - self.ppm) / 15
        return round(self.ppm + self.random.gauss(0, 4))


def learn_the_office(folder):
    """A backtest's saved state, of ten days with meetings at random, so that only motion tells of them."""
    air, chance, now = Air(), random.Random(1), int(time.time() // 60)
    files, occupied = {"office_air": ["timestamp,co2"], "office_pir": ["timestamp,motion"]}, False
    for minute in range(-10 * 1440, -5):
        occupied = minute < -300 and occupied ^ (chance.random() < (1 / 60 if occupied else 1 / 200))
        stamp = datetime.fromtimestamp((now + minute) * 60, UTC).isoformat()
        files["office_air"].append(f"{stamp},{air.minute(occupied)}")
        files["office_pir"].append(f"{stamp},{occupied:d}")
    (history := folder / "office").mkdir()
    for device, rows in files.items():
        (history / f"{device}.csv").write_text("\n".join(rows))
    subprocess.run([*CORRFL, "backtest", history, "--save-state", folder / "office.state"], check=True)
    return folder / "office.state"


class Building:
    def __init__(self, folder, broker, peer):
        self.peer, self.air = peer, Air()
        sensors = ",".join(f"{room}=zigbee2mqtt/{room}_*" for room in ROOMS)
        settings = ["--sensors", sensors, "--warm-start", learn_the_office(folder)]
        self.site = Running(folder, broker, int(time.time() // 60), *settings)

    def ensure_running(self):
        if self.site.process.poll() is not None:
            self.site.__enter__()
        wait_for(lambda: get(f"{self.site.urls['status_url']}readyz"), "the site")

    def pass_minute(self, occupied=False, co2_sensor=True):
        """The office's outlook for that minute. The other rooms stay empty."""
        ppm, self.peer.heard = self.air.minute(occupied), []
        said = {f"zigbee2mqtt/{room}_air": {"co2": self.air.random.randint(425, 435)} for room in ROOMS[1:]}
        said["zigbee2mqtt/office_pir"] = {"occupancy": occupied}
        if co2_sensor:
            said["zigbee2mqtt/office_air"] = {"co2": ppm}
        self.site.pass_minute(self.peer, said)
        heard = wait_for(lambda: self.peer.on("corrfl/office/outlook"), "an outlook", 30, every_s=0.01)
        return json.loads(heard[-1].payload)
