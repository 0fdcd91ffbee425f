"""Simulated rooms, with the nodes and the file format of the Finland dataset's room00."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from corrfl_producers.climate import START_S, ZONES, Climate, Floats, drift, simulate_climate
from corrfl_producers.co2_sensors import in_order_of_preference
from corrfl_producers.files.limits import MAX_SPAN_DAYS
from corrfl_producers.room import Room, Samples, Series, first_of_each_minute, join_channels
from corrfl_schemas.errors import InputError
from corrfl_schemas.sensing import DAY_MIN

MARKER = "simulated.json"
"""Lies in each simulated room's folder, and lists the files that the simulator wrote there."""
INVALID_CO2 = 43690
MAX_SIMULATED_ROOMS = 10_000
NODES = {913: "THP-PIR", 914: "THP-PIR", 915: "THP-PIR", 916: "THP-PIR", 920: "THP", 924: "THP-CO2"}


@dataclass(frozen=True)
class _Device:
    node: int
    seconds: NDArray[np.int64]
    channels: dict[str, Floats]

    def series(self) -> Series:
        channels = {name: first_of_each_minute(Samples(self.seconds, v)) for name, v in self.channels.items()}
        return join_channels(str(self.node), channels)


def simulate_rooms(days: int, rooms: int = 1, seed: int = 0) -> list[Room]:
    """The rooms that `write_simulated` writes, with the CO₂ sensor's valid readings as labels."""
    _check(days, rooms, seed)
    made = []
    for name, index in _names(rooms).items():
        nodes = tuple(device.series() for device in _devices(days, index, seed))
        (co2,) = in_order_of_preference(name, nodes, None)
        valid = co2.values[:, 0] != INVALID_CO2
        labels = replace(co2, minutes=co2.minutes[valid], values=co2.values[valid])
        made.append(Room(name, nodes, labels, simulated=True))
    return made


def write_simulated(folder: Path, days: int, rooms: int = 1, seed: int = 0) -> None:
    """Write one folder a room, in place of an earlier simulation. Nobody else's file is touched."""
    _check(days, rooms, seed)
    first, last = (datetime.fromtimestamp(START_S + day * 86400, UTC) for day in (0, days - 1))
    try:
        _clear(folder)
        for name, index in _names(rooms).items():
            files = {n: f"{name}_{kind}_{n}_{first:%Y%m%d}-{last:%Y%m%d}.csv" for n, kind in NODES.items()}
            (folder / name).mkdir(parents=True, exist_ok=True)
            # The marker goes first, so that an interrupted run leaves nothing that passes for real data.
            marker = {"version": 1, "days": days, "seed": seed, "files": list(files.values())}
            (folder / name / MARKER).write_text(json.dumps(marker, indent=2) + "\n")
            for device in _devices(days, index, seed):
                _write(folder / name / files[device.node], device)
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Choose another folder.") from error


def _check(days: int, rooms: int, seed: int) -> None:
    if not (1 <= days <= MAX_SPAN_DAYS and 1 <= rooms <= MAX_SIMULATED_ROOMS and seed >= 0):
        raise InputError(
            f"Give --days 1 to {MAX_SPAN_DAYS}, --rooms 1 to {MAX_SIMULATED_ROOMS}, and --seed from 0."
        )


def _names(rooms: int) -> dict[str, int]:
    return dict(sorted((f"room{index:02}", index) for index in range(rooms)))


def _clear(folder: Path) -> None:
    """Remove an earlier simulation, or refuse a folder that holds other data."""
    from_simulator = []
    for room in sorted(folder.iterdir()) if folder.exists() else []:
        if room.name.startswith("."):
            continue
        try:
            listed = {*json.loads((room / MARKER).read_text())["files"], MARKER}
            ours = {file.name for file in room.iterdir()} <= listed
        except (OSError, ValueError, KeyError, TypeError):
            ours = False
        if not ours:
            raise InputError(f"{room} is not all the simulator's work. Choose a new or empty folder.")
        from_simulator.append(room)
    for room in from_simulator:
        for file in sorted(room.iterdir()):
            file.unlink()
        room.rmdir()


def _write(file: Path, device: _Device) -> None:
    columns = {"devicetimestamp": device.seconds, "nodeid": np.full(len(device.seconds), device.node)}
    columns |= {{"pir": "pir_cnt"}.get(name, name): values for name, values in device.channels.items()}
    pyarrow.csv.write_csv(pa.table(columns), file, pyarrow.csv.WriteOptions(quoting_header="none"))


def _devices(days: int, room: int, seed: int) -> Iterator[_Device]:
    rng = np.random.default_rng([seed, room])
    climate = simulate_climate(days, rng)
    online = _gateway_online(days, rng)
    for place, (node, kind) in enumerate(NODES.items()):
        # Each device's clock runs a little slow, so its stamps slide through the minute.
        elapsed_s = np.cumsum(rng.choice([60, 61, 61, 61, 62], days * DAY_MIN)) - 60 + rng.integers(25)
        elapsed_s = elapsed_s[elapsed_s < days * 86400 - 30]
        elapsed_s = elapsed_s[online[elapsed_s // 60] & (rng.random(len(elapsed_s)) > 0.001)]
        at = elapsed_s // 60
        channels = {
            "temperature": _sense(climate.temperature_c, at, rng, offset=0.3, noise=0.02).round(2),
            "humidity": _sense(climate.humidity_pct, at, rng, offset=1.2, noise=0.1).clip(2, 98).round(1),
            "pressure": _sense(climate.pressure_hpa, at, rng, offset=0.5, noise=0.03).round(2),
        }
        if kind == "THP-PIR":
            channels["pir"] = _motion_counts(climate, place % ZONES, at, rng)
        if kind == "THP-CO2":
            channels["co2"] = _sense(climate.co2_ppm, at, rng, offset=1.0, noise=3.5).round()
            channels["co2"][rng.random(len(at)) < 0.0002] = INVALID_CO2
        yield _Device(node, START_S + elapsed_s, channels)


def _sense(
    truth: Floats, at: NDArray[np.int64], rng: np.random.Generator, offset: float, noise: float
) -> Floats:
    """What one device reads at the minutes `at`: the truth with its own offset, drift and noise."""
    error = offset * (rng.standard_normal() + 0.2 * drift(rng, len(at), 1000))
    return truth[at] + error + noise * rng.standard_normal(len(at))


def _motion_counts(climate: Climate, zone: int, at: NDArray[np.int64], rng: np.random.Generator) -> Floats:
    """How many of a minute's twelve five-second slots saw motion."""
    people = climate.people[zone, at]
    counts = np.zeros(len(at))
    counts[people > 0] = rng.binomial(12, 1 - rng.uniform(0.24, 0.3) ** people[people > 0])
    return np.maximum(counts, rng.random(len(at)) < 0.002)


def _gateway_online(days: int, rng: np.random.Generator) -> NDArray[np.bool_]:
    """(minutes,) A gap every few days. Those of the first month are short; a few later ones last for days."""
    online = np.ones(days * DAY_MIN, dtype=np.bool_)
    for begin in rng.integers(60, len(online), rng.poisson(0.4 * days)):
        scale_min, longest_min = (6, 20) if begin < 30 * DAY_MIN else (1.5, 13 * DAY_MIN)
        online[begin : begin + int(min(6 + scale_min * rng.pareto(0.5), longest_min))] = False
    return online
