"""What a release stored must open in every later one.

Each `checkpoint-N.zip` holds the parts that every role saved in format N, during an outage of a made-up
room. Never replace one. For a new format, add the next: python -m tests.formats.test_stored N
"""

import sys
import zipfile
from pathlib import Path

import pytest

from corrfl_schemas.control import OutageOrder
from corrfl_stream.services.kafka.checkpoints import VERSION
from tests.roles.world import World
from tests.rooms import START, small_room

FOLDER = Path(__file__).parent
SAVED_AT_MIN = 320


def new_world():
    return World(
        [small_room(600)], orders=[OutageOrder(room="lab", group="m3", start=START + 250, end=START + 450)]
    )


def test_there_is_a_sample_of_the_current_format():
    assert (FOLDER / f"checkpoint-{VERSION}.zip").exists()


@pytest.mark.parametrize("path", sorted(FOLDER.glob("checkpoint-*.zip")), ids=lambda path: path.stem)
def test_every_role_goes_on_from_a_stored_checkpoint(path):
    world = new_world()
    with zipfile.ZipFile(path) as stored:
        for name, process in world.processes.items():
            process.role.restore(
                stored.read(part) for part in stored.namelist() if part.startswith(f"{name}/")
            )
    for producer in world.producers.values():
        producer.elapsed_min = world.elapsed_min = SAVED_AT_MIN
    summary = world.finish().summary()
    assert world.events() == [("group_back", "m3")]
    assert world.reasons() == []
    (outage,) = summary["outages"]
    assert (outage["forecasts"], outage["rebuilt_models"]) == (200, 26)
    assert summary["room_forecast"]["forecasts"] == 595
    assert summary["room_forecast"]["mae"] == pytest.approx(
        new_world().finish().summary()["room_forecast"]["mae"], rel=0.05
    )


if __name__ == "__main__":
    world = new_world().run(SAVED_AT_MIN / 8).run(1, minutes_a_second=0)
    with zipfile.ZipFile(FOLDER / f"checkpoint-{sys.argv[1]}.zip", "x", zipfile.ZIP_DEFLATED) as stored:
        for name, process in world.processes.items():
            for number, part in enumerate(process.role.save()):
                stored.writestr(f"{name}/{number}", part)
