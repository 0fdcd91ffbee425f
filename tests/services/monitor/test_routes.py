"""Who may use the monitor's routes."""

import json
from http.client import HTTPConnection

import pytest
from aiohttp import web

from corrfl_stream.services.monitor.board import Board
from corrfl_stream.services.monitor.routes import Routes
from testbed.reports import feed, trainer
from testbed.watched import serving

ORDER = json.dumps({"room": "a", "group": "m3", "cut": True})


@pytest.fixture
def board():
    return Board()


@pytest.fixture
def orders():
    """Those that got past the guards."""
    return []


@pytest.fixture
def address(board, orders):
    async def steer(*order):
        orders.append(order)

    with serving(Routes({0: board}, ["Monitor"], steer).table()) as address:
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
    assert orders == [("a", "m3", True)]


def test_a_name_that_was_pointed_at_the_monitor_gets_nothing(address, orders):
    rebound = {"Host": "other.invalid", "Origin": "http://other.invalid", "Content_Type": "application/json"}
    assert answer(address, "POST", "/api/outage", ORDER, **rebound) == 421
    assert [answer(address, "GET", path, **rebound) for path in ("/", "/page.js", "/metrics")] == [421] * 3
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


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "http://monitor:8080"}, 204),
        ({"Origin": "http://proxy.invalid", "X_Forwarded_Host": "proxy.invalid"}, 204),
        ({"Origin": "http://other.invalid", "X_Forwarded_Host": "proxy.invalid"}, 403),
        ({"Origin": "http://localhost:1", "Sec_Fetch_Site": "same-site"}, 403),
    ],
)
def test_a_proxy_that_replaces_the_host_must_be_named_or_say_what_it_was(address, headers, status):
    assert answer(address, "POST", "/api/outage", ORDER, Content_Type="application/json", **headers) == status
