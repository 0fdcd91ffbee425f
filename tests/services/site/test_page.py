"""A site's page in Chromium, live and behind its password."""

from urllib.error import HTTPError
from urllib.request import urlopen

import numpy as np
import pytest
from playwright.sync_api import expect

from corrfl_schemas.blocks import Readings
from corrfl_schemas.outlook import Outlooks
from corrfl_stream.services.monitor.page.render import render
from corrfl_stream.services.site.inputs import RoomInput
from corrfl_stream.services.site.room import RoomSettings, SiteRoom
from testbed.mosquitto import Mosquitto, Peer
from testbed.ops_tools import chromium
from testbed.site_process import Running
from testbed.site_stand import LAB, START, Stand, said

PASSWORD = "open sesame"


def with_earlier_days(state, days):
    """Gives lab a history, with its CO₂ sensor silent for six hours of the second day."""
    file = Stand(state).die().site.building.files["lab"]
    room = SiteRoom("lab", RoomSettings())
    for start in range(START - 1440 * days, START, 48):
        minutes, silent = np.arange(start, start + 48), 1440 <= start - (START - 1440 * days) < 1800
        co2 = np.array([np.nan if silent else said(minute)["lab/air"]["co2"] for minute in minutes], float)
        no_values = Readings("lab", "air", (), minutes, np.empty((48, 0)))
        for message in room.close(RoomInput(start, 48, {"air": co2}, [no_values])):
            if isinstance(message, Outlooks):
                file.add(message)
    file.save(file.checkpoint())


def test_the_last_days_are_summed_up(tmp_path):
    with_earlier_days(tmp_path, 3)
    stand = Stand(tmp_path, START + 60).run(3)
    stand.site.look()
    page = " ".join(render({0: stand.site.board}, stand.minute * 60).split())
    assert (
        "The last 3 days" in page and "an estimate for 6 h" in page and "Nothing is known of 60 min" in page
    )
    young = Stand(tmp_path / "young").run(3)
    assert 'id="month"' not in render({0: young.site.board}, young.minute * 60)


def test_weights_that_never_leave_the_process_are_not_shown_as_bandwidth(tmp_path):
    stand = Stand(tmp_path)
    for _ in range(3):
        stand.run(45).site.look()
    assert stand.site.board.ledger.rooms["lab"].trails.points("uplink")[1:]
    page = render({0: stand.site.board}, stand.minute * 60, "lab")
    assert "learned weights" in page and 'id="traffic"' not in page and " kB" not in page


@pytest.mark.slow
def test_the_page_follows_the_building_and_shows_nothing_old(tmp_path):
    with_earlier_days(tmp_path / "state", 3)
    arguments, env = ("--sensors", f"{LAB},hall=hall/*"), {"CORRFL_HTTP_PASSWORD": PASSWORD}
    with (
        Mosquitto(tmp_path) as broker,
        Peer(broker) as peer,
        Running(tmp_path, broker, START, *arguments, env=env) as site,
        chromium() as browser,
    ):
        url = site.urls["status_url"]
        for path in ("", "metrics", "page.js"):
            with pytest.raises(HTTPError, match="401"):
                urlopen(url + path)
        assert urlopen(url + "readyz").status == 200

        page, errors = browser.new_page(http_credentials={"username": "me", "password": PASSWORD}), []
        page.on("pageerror", lambda error: errors.append(error))
        page.set_default_timeout(20_000)
        page.goto(url)
        expect(page.locator("#headline")).to_contain_text("Waiting for the first report")
        for _ in range(6):
            site.pass_minute(peer, said(site.minute, ("lab", "hall")))
        page.get_by_role("link", name="lab").click()
        site.pass_minute(
            peer, said(site.minute, ("lab", "hall")) | {"lab/air": {"co2": 1012, "temperature": 22}}
        )
        expect(page.locator("#level")).to_contain_text("1,012", timeout=20_000)
        expect(page.locator("#present .pill")).to_have_text("Ventilate")
        expect(page.locator("#month h2")).to_contain_text("The last 3 days")
        assert "rebuil" not in page.inner_text("body").lower() and not page.locator(".notice").count()

        broker.__exit__()
        expect(page.locator("#trouble-mqtt")).to_be_visible(timeout=20_000)
        page.set_viewport_size({"width": 375, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        site.kill()
        expect(page.locator("#offline")).to_be_visible(timeout=20_000)
        expect(page.locator("#level")).to_be_hidden()
        assert not errors
