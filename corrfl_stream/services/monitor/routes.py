"""The monitor's HTTP routes, and what keeps other sites' pages away from them."""

import asyncio
import ipaddress
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.metadata import distribution
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import generate_latest
from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from corrfl_schemas.errors import InputError
from corrfl_schemas.fields import Name
from corrfl_stream.services.kafka import clients
from corrfl_stream.services.monitor.board import Boards
from corrfl_stream.services.monitor.metrics import Metrics
from corrfl_stream.services.monitor.view import status
from corrfl_stream.services.replay.steering import order_outage
from corrfl_stream.settings.network import Kafka

PAGE = Path(__file__).with_name("page")
UNTIL_RESTORED_MIN = 5_000_000
ORDER_TIMEOUT_S = 30
ALWAYS_FRESH_ROOMS = 100
REUSE = 9
"""With more rooms, a scrape is served for this many times its cost, so scrapes take a tenth of a core."""
HEADERS = {
    # Plotly styles its charts inline.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


class _Order(BaseModel):
    room: Name
    group: Name
    cut: bool


@dataclass
class Site:
    boards: Boards
    kafka: Kafka
    names: Sequence[str]
    _scraping: asyncio.Lock = field(default_factory=asyncio.Lock)
    _scraped: bytes = b""
    _good_until_s: float = 0

    def routes(self) -> list[web.AbstractRouteDef]:
        plotly = Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js")))
        files = {f"/{path.name}": path for path in (*PAGE.iterdir(), plotly)} | {"/": PAGE / "index.html"}
        return [
            *(web.get(address, self._guarded(_file(path))) for address, path in files.items()),
            web.get("/metrics", self._guarded(self._metrics)),
            web.get("/api/status", self._guarded(self._status)),
            web.post("/api/outage", self._guarded(self._order)),
        ]

    def _guarded(self, handler: Handler) -> Handler:
        async def guarded(request: web.Request) -> web.StreamResponse:
            response = await handler(request) if self._is_for_us(request) else _misdirected()
            response.headers.update(HEADERS)
            return response

        return guarded

    def _is_for_us(self, request: web.Request) -> bool:
        """Any site can point its own name at this address, and browsers then take us for that site."""
        try:
            host = request.url.host or ""
            return host in ("localhost", *map(str.lower, self.names)) or bool(ipaddress.ip_address(host))
        except ValueError:
            return False

    async def _metrics(self, _: web.Request) -> web.Response:
        async with self._scraping:
            if time.monotonic() >= self._good_until_s:
                began_s = time.process_time()
                self._scraped = await asyncio.to_thread(generate_latest, Metrics(self.boards))
                many = sum(len(board.rooms) for board in self.boards.values()) > ALWAYS_FRESH_ROOMS
                self._good_until_s = time.monotonic() + many * REUSE * (time.process_time() - began_s)
        return web.Response(
            body=self._scraped, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
        )

    async def _status(self, request: web.Request) -> web.Response:
        body = to_json(status(self.boards, request.query.get("room")), inf_nan_mode="null")
        return web.Response(body=body, content_type="application/json")

    async def _order(self, request: web.Request) -> web.Response:
        # A browser sends JSON to another site only after asking it, and we never agree.
        origin = request.headers.get("Origin", f"http://{request.host}")
        if request.content_type != "application/json" or origin.partition("://")[2] != request.host:
            return web.Response(status=403, text="Only the status page may cut or restore a group.")
        try:
            order = _Order.model_validate_json(await request.read())
            async with asyncio.timeout(ORDER_TIMEOUT_S):
                await order_outage(self.kafka, order.group, order.room, UNTIL_RESTORED_MIN * order.cut)
        except ValidationError:
            return web.Response(status=400, text="Send a room, a group, and cut as true or false.")
        except InputError as error:
            return web.Response(status=409, text=str(error))
        except clients.DENIALS as error:
            return web.Response(status=403, text=str(clients.denied(error)))
        except clients.INTERRUPTIONS:
            return web.Response(status=503, text="Kafka does not answer. Try again when it is back.")
        return web.Response(status=204)


def _file(path: Path) -> Handler:
    async def handler(_: web.Request) -> web.FileResponse:
        return web.FileResponse(path)

    return handler


def _misdirected() -> web.Response:
    return web.Response(
        status=421, text="The monitor does not answer to this name. Start it with --http-name NAME.\n"
    )
