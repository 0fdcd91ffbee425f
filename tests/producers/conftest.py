from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from corrfl_producers.options import ReadOptions
from corrfl_stream.load import load_rooms


@pytest.fixture
def read_all(tmp_path):
    """Write {name: text or bytes} into a folder called `office` and read its rooms."""

    def write_and_read(files, **options):
        folder = tmp_path / f"try{len(list(tmp_path.iterdir()))}" / "office"
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_rooms(folder, ReadOptions(**options))

    return write_and_read


@pytest.fixture
def read(read_all):
    def the_room(files, **options):
        (room,) = read_all(files, **options)
        return room

    return the_room


@pytest.fixture
def assert_same():
    def compare(room, twin, atol=0.0):
        assert [(n.name, n.channels, n.interval_min) for n in room.nodes] == [
            (n.name, n.channels, n.interval_min) for n in twin.nodes
        ]
        for ours, theirs in zip((*room.nodes, room.labels), (*twin.nodes, twin.labels), strict=True):
            np.testing.assert_array_equal(ours.minutes, theirs.minutes)
            np.testing.assert_allclose(ours.values, theirs.values, rtol=0, atol=atol)

    return compare


@pytest.fixture
def rows():
    """(time, co2, temperature, humidity) every five minutes, across a midnight, a noon and 1,000 ppm."""
    start = datetime(2024, 3, 12, 23, 0, tzinfo=UTC)
    return [
        (start + timedelta(minutes=5 * i), 900 + 3 * i, 20 + i % 7 * 0.5, 40 + i // 9) for i in range(200)
    ]


@pytest.fixture
def clean(rows):
    lines = (f"{time:%Y-%m-%dT%H:%M:%SZ},{co2},{warmth},{damp}\n" for time, co2, warmth, damp in rows)
    return "timestamp,co2,temperature,humidity\n" + "".join(lines)
