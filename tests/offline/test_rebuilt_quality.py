"""A few of the cases of docs/results.md, on real rooms."""

import pandas as pd
import pytest

from corrfl_stream.load import load_rooms
from testbed.outage_cases import outage_mae, start_of


@pytest.fixture(scope="module")
def mae(shared_data):
    rooms = {room.name: room for room in load_rooms(shared_data / "rooms")}
    return lambda name, percent, **outage: outage_mae(rooms[name], start_of(rooms[name], percent), **outage)


@pytest.mark.parametrize("room", ["uci-office", "windesheim-917810"])
def test_the_blend_and_corrfl_alone_each_recover_over_a_third_of_the_gap_to_connected(mae, room):
    ppm = mae(room, 25)
    for model in ("published", "corrfl"):
        assert ppm["frozen"] - ppm[model] > (ppm["frozen"] - ppm["connected"]) / 3 > 0
    assert ppm["share"] > 0.1


@pytest.mark.parametrize(
    "outage",
    [{"fault": ("noise", "m1")}, {"fault": ("stuck", "m2")}, {"missing": ("m1",)}, {"missing": ("m3", "m2")}],
    ids=str,
)
def test_the_published_model_is_never_much_worse_than_frozen(mae, outage):
    ppm = mae("uci-office", 10, **outage)
    assert ppm["frozen"] != ppm["published"] <= 1.02 * ppm["frozen"]


@pytest.mark.slow
def test_over_a_building_the_published_model_beats_corrfl_alone_on_average_and_at_its_worst(shared_data):
    """Single cases go either way, so it takes this many."""
    # keti-648 has too few labels to get past the warm-up, in which `corrfl` is scored but never published.
    rooms = [room for room in load_rooms(shared_data / "building") if room.name != "keti-648"]
    ppm = pd.DataFrame(outage_mae(room, start_of(room, at), seed=11) for room in rooms for at in (30, 50))
    published, corrfl = ppm["published"] / ppm["frozen"], ppm["corrfl"] / ppm["frozen"]
    assert len(ppm) == 40
    assert published.mean() <= corrfl.mean() < 1
    assert published.max() <= corrfl.max()
