"""The status page over made-up reports, and who may use it."""

import asyncio
import json
import threading
from contextlib import contextmanager
from http.client import HTTPConnection
from urllib.request import urlopen

import pytest
from aiohttp import web
from playwright.sync_api import expect

from corrfl_stream.demo.processes import free_ports
from corrfl_stream.services.monitor import routes
from corrfl_stream.services.monitor.board import Board
from corrfl_stream.settings.network import Kafka
from tests.live.stack import metric
from tests.ops.reports import combiner, feed, service, trainer, whole_room, worker
from tests.ops.tools import chromium

ORDER = json.dumps({"room": "a", "group": "m3", "cut": True})
expect.set_options(timeout=30_000)


@contextmanager
def serving(routes):
    app, loop, (port,) = web.Application(), asyncio.new_event_loop(), free_ports(0)
    app.add_routes(routes)
    server = web.AppRunner(app, shutdown_timeout=0.1)
    threading.Thread(target=loop.run_forever, daemon=True).start()
    asyncio.run_coroutine_threadsafe(server.setup(), loop).result()
    asyncio.run_coroutine_threadsafe(web.TCPSite(server, "127.0.0.1", port).start(), loop).result()
    try:
        yield f"127.0.0.1:{port}"
    finally:
        asyncio.run_coroutine_threadsafe(server.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """One that must get through the test without an error in a script."""
    page, errors = browser.new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    page.close()
    assert not errors


@pytest.fixture
def board():
    return Board(partition=0, partitions=1)


@pytest.fixture
def orders(monkeypatch):
    """Those that got past the guards. The watched demo has the way on from there."""
    made = []

    async def order_outage(_, *order):
        made.append(order)

    monkeypatch.setattr(routes, "order_outage", order_outage)
    return made


@pytest.fixture
def address(board, orders):
    with serving(routes.Site({0: board}, Kafka(), ["Monitor"]).routes()) as address:
        yield address


def answer(address, method, path, body=None, **headers):
    connection = HTTPConnection(address)
    connection.request(method, path, body, {name.replace("_", "-"): value for name, value in headers.items()})
    return connection.getresponse().status


def test_only_the_pages_own_request_gives_an_order(address, orders):
    as_json = {"Content_Type": "application/json"}
    assert answer(address, "POST", "/api/outage", ORDER, Origin="http://other.invalid", **as_json) == 403
    assert answer(address, "POST", "/api/outage", ORDER, Origin="null", **as_json) == 403
    assert answer(address, "POST", "/api/outage", ORDER, Content_Type="text/plain") == 403
    assert answer(address, "POST", "/api/outage", "{}", **as_json) == 400
    assert answer(address, "GET", "/api/outage") == 405
    assert not orders
    assert answer(address, "POST", "/api/outage", ORDER, Origin=f"http://{address}", **as_json) == 204
    assert orders == [("m3", "a", routes.UNTIL_RESTORED_MIN)]


def test_a_name_that_was_pointed_at_the_monitor_gets_nothing(address, orders):
    rebound = {"Host": "other.invalid", "Origin": "http://other.invalid", "Content_Type": "application/json"}
    assert answer(address, "POST", "/api/outage", ORDER, **rebound) == 421
    assert [answer(address, "GET", path, **rebound) for path in ("/", "/api/status", "/metrics")] == [421] * 3
    for host in ("localhost:9464", "monitor:9464", "[::1]:9464"):
        assert answer(address, "GET", "/metrics", Host=host) == 200
    assert not orders


def test_another_sites_page_can_neither_post_nor_frame(address, board, orders, page):
    feed(board, trainer("a", 1, replay=True))

    async def framing(_):
        return web.Response(text=f'<iframe src="http://{address}/"></iframe>', content_type="text/html")

    with serving([web.get("/", framing)]) as other:
        page.goto(f"http://{other}/")
        page.evaluate(
            """([url, body]) => Promise.allSettled([
                fetch(url, {method: "POST", body, headers: {"Content-Type": "application/json"}}),
                fetch(url, {method: "POST", body, mode: "no-cors"}),
            ])""",
            [f"http://{address}/api/outage", ORDER],
        )
        assert page.frames[1].locator("#story").count() == 0
    assert not orders


def test_names_stay_text_and_fit_a_phone(address, board, page):
    room, group = '<img src=x class="made"> & "' + "w" * 30, '<b class="made"><a href="x">m3'
    feed(board, trainer(room, 1, {group: "missing", "m1": "up"}, replay=True), worker(room, 1, group))
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"http://{address}/")
    expect(page.locator("#headline")).to_contain_text(f"{group} is silent")
    expect(page.locator("#live-mae")).to_contain_text(group)
    assert page.locator("#rooms").input_value() == room
    assert page.locator(".made, svg a").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert metric(f"http://{address}/metrics", "corrfl_group_up", room=room, group=group) == 0


def test_a_real_building_has_no_buttons_and_says_why_an_outage_has_no_score(address, board, page):
    feed(
        board, trainer("a", 1, {"m1": "up", "m3": "missing"}), combiner("a", 1), service("combiner", age_s=60)
    )
    page.goto(f"http://{address}/")
    expect(page.locator("#outage-note")).to_contain_text("Nobody can score a silent node")
    expect(page.locator("#warning")).to_contain_text("No recent report from combiner")
    assert page.get_by_role("button").count() == 0
    assert page.locator("#simulated").is_hidden()


def test_a_thousand_rooms_are_scraped_and_the_one_in_trouble_is_a_click_away(address, board, page):
    for number in range(1000):
        feed(board, *whole_room(f"room{number}", 1))
    feed(board, trainer("room777", 2, {"m1": "up", "m3": "missing"}))
    with urlopen(f"http://{address}/metrics") as scrape:
        assert scrape.read().count(b"\ncorrfl_labels_up{") == 1000
    page.goto(f"http://{address}/")
    page.get_by_role("link", name="room777 (m3)").click()
    expect(page.locator("#headline")).to_contain_text("m3 is silent")
    assert page.locator("#rooms option").count() == 1000
