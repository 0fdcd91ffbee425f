"""The wall clock of a site or a bridge jumps 60 days ahead and comes back, on a real Mosquitto."""

import json

import pytest

from corrfl_schemas import topics
from corrfl_schemas.fields import to_iso
from corrfl_stream.services.bridge.store import Store
from testbed.mosquitto import Mosquitto, Peer
from testbed.programs import COMMANDS, Program

JUMP_MIN = 60 * 1440
SILENT = "lab: desk has fallen silent"


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS)
def test_a_silent_sensors_value_expires_after_its_hold(command, tmp_path):
    def live(minutes, **more):
        for _ in range(minutes // 5):
            program.hear(peer, {"lab/air": {"co2": 600 + program.minute % 50}} | more)
            program.move_on(5)
        program.publishes(peer, "lab")

    with (
        Mosquitto(tmp_path) as broker,
        Peer(broker) as peer,
        Program(command, tmp_path / "it", broker.address, "lab=lab/*", "--hold", "60") as program,
    ):
        desk = {"lab/desk": {"occupancy": True}}
        program.up()
        live(10, **desk)
        program.move_on(0, JUMP_MIN)
        live(10, **desk)
        program.move_on(0, -JUMP_MIN)
        # A site takes half an hour to believe that its clock has gone back.
        live(45)
        assert json.loads(peer.on("corrfl/lab/label")[-1].payload)["time"] == to_iso(program.minute - 1)
        assert SILENT not in program.log
        live(15)
        assert SILENT in program.log and "retires" not in program.log
        assert program.stop() == 0
    if command == "bridge":
        store, readings = Store(program.state, 10_000), []
        while store.minutes:
            readings += [json.loads(r.value) for r in store.oldest() if r.topic == topics.READINGS]
            store.taken(store.oldest())
        last = [reading for reading in readings if reading["node"] == "desk"][-1]
        assert (last["time"], last["values"]) == (to_iso(program.minute - 1), {})
