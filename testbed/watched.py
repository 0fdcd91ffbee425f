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
from corrfl_stream.services.replay.producer import Reporter
from corrfl_stream.services.replay.steering import Steering
from corrfl_stream.settings.section import LONGEST_MIN
from testbed.reports import changed, feed, record, service
from testbed.world import World

MINUTES_A_SECOND = 16
TICK_S = 0.5


class Watched:
    """A world whose reports and events reach a board, as they would through Kafka."""

    def __init__(self, world):
        self.world, self.board = world, Board()
        self.routes = Routes({0: self.board}, clock=self._settled_s)
        self.lock = threading.Lock()
        """Hold it while the world runs, so that no page is drawn meanwhile."""
        self._read = {topics.SCORES: 0, topics.EVENTS: 0}

    @property
    def now_s(self):
        return self.world.unix_s or 1.7e9 + self.world.wall_s

    def _settled_s(self):
        with self.lock:
            return self.now_s

    def report(self):
        for topic, count in self._read.items():
            for sent in self.world.topics[topic][count:]:
                self.board.read(topic, record(sent.value, sent.key, self.now_s))
            self._read[topic] = len(self.world.topics[topic])
        for name, process in self.world.processes.items():
            if process.running:
                alive = changed(service(name), sent_at_s=self.now_s)
                feed(self.board, *process.role.reports(), alive, sent_s=self.now_s)
        assert not self.board.letters


class WatchedBuilding(Watched):
    def __init__(self, building):
        super().__init__(building.world)
        self.building = building

    def run(self, minutes):
        with self.lock:
            for _ in range(minutes):
                self.building.run(1)
                self.report()
        return self


class WatchedReplay(Watched):
    def __init__(self, rooms, **options):
        super().__init__(World(rooms, **options))
        rosters = {room.name: roster_of(room, 60 * MINUTES_A_SECOND) for room in rooms}
        self.world.topics[topics.CONTROL].clear()
        self.world.publish(rosters.values())
        self._steering = Steering(rosters, Clock(started_at_s=0, speed=None))
        self._reporters = {
            source: Reporter(replayer, f"corrfl replay --group {source}")
            for source, replayer in self.world.producers.items()
        }
        self.routes.steer = self._steer

    async def _steer(self, room, group, cut):
        self.order(group, cut, room)

    def order(self, group, cut=True, room=None):
        self._steering.produced_min = {"labels": self.world.elapsed_min}
        for order in self._steering.outage(group, room, LONGEST_MIN * cut):
            self._steering.orders[order.room, order.group] = order
        for reporter in self._reporters.values():
            reporter.replayer.orders = self._steering.with_orders([])

    def run(self, seconds):
        with self.lock:
            for _ in range(round(seconds / TICK_S)):
                self.world.run(TICK_S, MINUTES_A_SECOND, TICK_S)
                for source in self.world.producers:
                    feed(self.board, *self._reporters[source].reports(self.now_s), sent_s=self.now_s)
                self.report()
        return self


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
