"""What a release stored opens in every later one. `write_samples.py` made the samples, which never change.

`roles.zip` and `sharing-roles.zip` hold the parts that every role saved in the course of the two replays in
`write_roles.py`. `live-roles.zip` holds those of a live room at minute 120, when c had been silent for 20
minutes, and e had sent its first two readings.
"""

import base64
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

from corrfl_schemas import topics
from corrfl_schemas.control import OutageOrder
from corrfl_schemas.decode import parse
from corrfl_schemas.fields import to_iso
from corrfl_schemas.weights import WeightsRecord
from corrfl_stream.load import load_rooms
from corrfl_stream.node import Node
from corrfl_stream.offline.backtest import Backtest, backtest
from corrfl_stream.roles.saving import restore, save
from corrfl_stream.roles.warm_start import SavedState
from corrfl_stream.settings.learning import Learning
from testbed.plain_sender import live, send
from testbed.released import holds, unpacked
from testbed.rooms import START
from testbed.stack import RunningDemo, messages, wait_for
from tests.formats.describe import RELEASED
from tests.formats.write_roles import (
    REPLAY_SAVED_AT_MIN,
    SHARING_SAVED_AT_MIN,
    replay_that_shares,
    replay_with_an_outage,
)

SETTINGS = {"outage": "m3", "outage_start": "20%", "outage_for": "1d", "warmup": "4h"}
OUTAGE = [f"--{name.replace('_', '-')}={value}" for name, value in SETTINGS.items()]


@pytest.fixture(params=RELEASED.values())
def samples(request):
    return Path(__file__).with_name("released") / request.param


@pytest.fixture(params=[commit for version, commit in RELEASED.items() if version >= 2])
def later_samples(request):
    """Those of the releases that have the outlook, sites, and nodes that train."""
    return Path(__file__).with_name("released") / request.param


def resume(world, archive):
    with zipfile.ZipFile(archive) as stored:
        for name in {part.partition("/")[0] for part in stored.namelist()}:
            role = world.processes[name].role
            restore(role, (stored.read(part) for part in stored.namelist() if part.startswith(f"{name}/")))
            restore(role, list(save(role)))
    return world


def test_a_live_room_goes_on_with_its_outage_and_its_half_discovered_node(samples):
    world = resume(live(), samples / "live-roles.zip")
    for process in world.processes.values():
        process.clock.now_s = 120 * 60
    send(world, [120], nodes="abde")
    assert world.summary()["groups"]["m4"] == ["e"]
    send(world, range(121, 130), nodes="abcde")
    assert world.events() == [("group_joined", "m4"), ("group_back", "m2")]
    assert [f.time - START for f in world.messages(topics.ROOM_FORECASTS)] == list(range(120, 130))
    assert world.reasons() == []


def test_every_role_goes_on_from_its_stored_parts(samples):
    world = resume(replay_with_an_outage(), samples / "roles.zip")
    for producer in world.producers.values():
        producer.elapsed_min = world.elapsed_min = REPLAY_SAVED_AT_MIN
    summary = world.finish().summary()
    assert world.events() == [("group_back", "m3")]
    assert world.reasons() == []
    (outage,) = summary["outages"]
    assert (outage["forecasts"], outage["rebuilt_models"]) == (200, 26)
    assert summary["room_forecast"] == pytest.approx(
        replay_with_an_outage().finish().summary()["room_forecast"], rel=1e-4
    )


def test_a_live_rooms_outlook_goes_on(later_samples):
    world = resume(live(), later_samples / "live-roles.zip")
    for process in world.processes.values():
        process.clock.now_s = 120 * 60
    outlooks = send(world, range(120, 130), nodes="abcde").messages(topics.OUTLOOK)
    # It had been waiting for c, so it still owed the last minutes before it was stored.
    assert [o.time - START for o in outlooks][-10:] == list(range(120, 130))
    assert {outlook.basis for outlook in outlooks} == {"measured"}


def test_a_room_without_co2_goes_on_borrowing_from_the_stored_sharer(later_samples):
    world = resume(replay_that_shares(), later_samples / "sharing-roles.zip")
    for producer in world.producers.values():
        producer.elapsed_min = world.elapsed_min = SHARING_SAVED_AT_MIN
    outlooks = world.finish().messages(topics.OUTLOOK)
    for room, basis in {"a": "measured", "bare": "borrowed"}.items():
        own = [(outlook.time - START, outlook.basis) for outlook in outlooks if outlook.room == room]
        assert own == [(minute, basis) for minute in range(SHARING_SAVED_AT_MIN, 2880)]
    assert {shared.teachers for shared in world.messages(topics.SHARED_WEIGHTS) if shared.room == "bare"} == {
        1
    }
    assert world.messages(topics.MODELS) and world.events() == world.reasons() == []


def test_every_kind_of_message_reads_back_whole(samples):
    stored = [
        m for m in json.loads((samples / "messages.json").read_text()) if m["topic"] != topics.MONITOR_STATE
    ]
    assert len(stored) > 20
    for record in stored:
        value = base64.b64decode(record["value"])
        message = parse(record["topic"], record["key"].encode(), value)
        if isinstance(message, WeightsRecord):
            assert message.value == value
        else:
            assert holds(json.loads(message.model_dump_json()), json.loads(value))


def test_a_saved_state_starts_a_room_warm(samples, tmp_path):
    (room,) = load_rooms(unpacked(samples / "demo.tar.xz", tmp_path) / "data")
    saved, run = SavedState.read(samples / "default.state"), Backtest([room], Learning(warmup="4h"))
    cold = Backtest([room], Learning(warmup="4h")).run()
    for role in (run.worker, run.trainer):
        saved.warm(role)
    assert (run.run().live["mae"] < cold.live["mae"]).all()
    assert run.trainer.rooms["room00"].rebuilding.observed_min > 1.9 * 2880


def test_a_saved_state_gives_estimates_from_the_first_hours(later_samples, tmp_path):
    (room,) = load_rooms(unpacked(later_samples / "demo.tar.xz", tmp_path) / "data")
    orders = [OutageOrder(room=room.name, group="co2", start=room.start + 60, end=room.end)]
    warm, cold = (Backtest([room], Learning(warmup="4h"), orders) for _ in range(2))
    SavedState.read(later_samples / "default.state").warm(warm.outlook)
    warm_mae, cold_mae = (
        run.run().summary["rooms"][room.name]["sensor_outages"][0]["mae"]["estimate"] for run in (warm, cold)
    )
    assert warm_mae < 0.7 * cold_mae


def test_an_exported_node_that_trains_goes_on_learning(later_samples, tmp_path):
    (room,) = load_rooms(unpacked(later_samples / "demo.tar.xz", tmp_path) / "data")
    node = Node.load(later_samples / "models-that-train" / "room00" / "924.safetensors")
    (series,) = (series for series in room.nodes if series.name == node.name)
    exported, misses = node.weights.copy(), []
    # Its readings of the first morning come again, two days later.
    co2 = series.values[:, series.channels.index("co2")]
    for row in range(480, 720):
        minute = room.end + row
        node.receive(room.name, json.dumps({"time": to_iso(minute), "co2": co2[row]}).encode())
        forecast = node.forecast(minute * 60, dict(zip(series.channels, series.values[row], strict=True)))
        misses.append(abs(forecast - co2[row + node.horizon_min]))
    assert np.median(misses) < 15 and not np.array_equal(node.weights, exported)


def test_a_saved_state_of_the_papers_preset_opens_whole(samples, tmp_path):
    saved = SavedState.read(unpacked(samples / "paper.state.tar.xz", tmp_path) / "paper.state")
    assert saved.recipe == Learning(preset="paper").recipe
    assert [group.channels for group in saved.learned("worker")["room"].groups] == [
        ("temperature",),
        ("co2",),
    ]
    assert saved.learned("trainer")["room"].corrfl.autoencoder.steps == 9


def pop_errors_of_the_blend(room):
    """The published models' MAE, and the two that rest on the last of them, from which m3 went on."""
    (outage,) = room["outages"]
    del outage["improvement_pct"], outage["mb_per_point"]
    return outage["mae"].pop("published"), room["live"]["m3"].pop("mae"), room["room_forecast"].pop("mae")


@pytest.mark.slow
def test_a_demo_that_was_killed_midway_resumes_and_ends_with_nothing_lost(samples, tmp_path):
    folder = unpacked(samples / "demo.tar.xz", tmp_path)
    arguments = [folder / "data", *OUTAGE, "--state", folder / "state", "--speed", "max"]
    with RunningDemo(tmp_path, *arguments, "--timeout", 30) as demo:
        wait_for(lambda: "the replay is over" in demo.stderr.read_text(), "the end", 180)
        made = [(f.node, f.time) for f in messages(demo.kafka, topics.FORECASTS)]
        events = [event.kind for event in messages(demo.kafka, topics.EVENTS)]
        summary = demo.summary(interrupt=True)
    undisturbed = json.loads((samples / "summary.json").read_text())
    assert summary["readings"] == undisturbed["readings"]
    now, then = summary["rooms"]["room00"], undisturbed["rooms"]["room00"]
    # The release's blend made the outage's first models and ours the rest, so no one run has these errors.
    ours = backtest(folder / "data", **SETTINGS).summary["rooms"]["room00"]
    assert pop_errors_of_the_blend(now) == pytest.approx(pop_errors_of_the_blend(ours), rel=5e-3)
    pop_errors_of_the_blend(then)
    for part in ("live", "room_forecast", "outages", "uplink"):
        assert holds(now[part], then[part]), f"{part}: {now[part]} against {then[part]}"
    assert len(made) == len(set(made))
    assert events.count("group_missing") == events.count("group_back") == 1
    assert "after 0 journalled" not in (folder / "state" / "worker-m1.log").read_text()
