"""The roles in miniature, reporting to a board whose routes are served on a real port."""

import asyncio
import threading
from contextlib import contextmanager

from aiohttp import ClientError, ClientSession, web

from corrfl_producers.replay import roster_of
from corrfl_schemas import topics
from corrfl_schemas.control import Clock
from corrfl_stream.demo.processes import free_ports
from corrfl_stream.services.monitor.board import Board
from corrfl_stream.services.monitor.routes import Routes
from corrfl_stream.services.monitor.service import UNTIL_RESTORED_MIN
from corrfl_stream.services.replay.reports import Reporter
from corrfl_stream.services.replay.steering import Steering
from tests.ops.reports import changed, feed, record, service
from tests.roles.world import World

MINUTES_A_SECOND = 16
TICK_S = 0.5


class WatchedReplay:
    def __init__(self, rooms, **options):
        self.world, self.board = World(rooms, **options), Board()
        rosters = {room.name: roster_of(room, 60 * MINUTES_A_SECOND) for room in rooms}
        self.world.topics[topics.CONTROL].clear()
        self.world.publish(rosters.values())
        self._steering = Steering(rosters, Clock(started_at_s=0, speed=None))
        self._reporters = {
            source: Reporter(replayer, f"corrfl replay --group {source}")
            for source, replayer in self.world.producers.items()
        }
        self._events = 0
        self._lock = threading.Lock()
        self.routes = Routes({0: self.board}, steer=self._steer, clock=self._settled_s)

    @property
    def now_s(self):
        return 1.7e9 + self.world.wall_s

    def _settled_s(self):
        with self._lock:
            return self.now_s

    async def _steer(self, room, group, cut):
        self.order(group, cut, room)

    def order(self, group, cut=True, room=None):
        self._steering.produced_min = {"labels": self.world.elapsed_min}
        for order in self._steering.outage(group, room, UNTIL_RESTORED_MIN * cut):
            self._steering.orders[order.room, order.group] = order
        for reporter in self._reporters.values():
            reporter.replayer.orders = self._steering.with_orders([])

    def run(self, seconds):
        with self._lock:
            for _ in range(round(seconds / TICK_S)):
                self.world.run(TICK_S, MINUTES_A_SECOND, TICK_S)
                self._report()
        return self

    def _report(self):
        events = self.world.topics[topics.EVENTS]
        for event in events[self._events :]:
            self.board.read(topics.EVENTS, record(event.value, event.key, self.now_s))
        self._events = len(events)
        for name, process in self.world.processes.items():
            if process.running:
                alive = changed(service(name), sent_at_s=self.now_s)
                feed(self.board, *process.role.reports(), alive, sent_s=self.now_s)
        for source in self.world.producers:
            feed(self.board, *self._reporters[source].reports(self.now_s), sent_s=self.now_s)
        assert not self.board.letters


@contextmanager
def serving(routes, port=0):
    app, loop, (port,) = web.Application(), asyncio.new_event_loop(), free_ports(port)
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


def proxy(prefix, upstream):
    """Routes that strip a prefix and replace the host, as a reverse proxy does by default."""

    async def forward(request):
        url = f"http://{upstream}{request.path_qs.removeprefix(prefix)}"
        headers = {name: value for name, value in request.headers.items() if name != "Host"}
        try:
            async with (
                ClientSession(auto_decompress=False) as session,
                session.request(request.method, url, headers=headers, data=await request.read()) as answer,
            ):
                return web.Response(status=answer.status, headers=answer.headers, body=await answer.read())
        except ClientError:
            return web.Response(status=502, text="<h1>Bad gateway</h1>", content_type="text/html")

    return [web.route("*", prefix + "/{rest:.*}", forward)]
