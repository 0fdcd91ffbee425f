"""Runs the monitor."""

import tempfile
from contextlib import suppress
from typing import Any

import faust
from aiohttp import web
from prometheus_client import generate_latest

from corrfl_schemas import topics
from corrfl_schemas.decode import parse
from corrfl_stream.services import clients
from corrfl_stream.services.life import Life, serve
from corrfl_stream.services.monitor.board import Board
from corrfl_stream.services.monitor.metrics import Metrics
from corrfl_stream.settings import Kafka, Serving


def run_monitor(kafka: Kafka, serving: Serving) -> None:
    board = Board()

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(Metrics(board)), content_type="text/plain", charset="utf-8")

    async def read(stream: Any) -> None:
        async for event in stream.events():
            record = event.message
            if not (record.key or b"").endswith((b"/brief", b"/trace")):
                with suppress(ValueError):
                    board.note(parse(record.topic, record.key, record.value))

    async def main(life: Life) -> None:
        await clients.prepare_topics(kafka)
        with tempfile.TemporaryDirectory() as folder:
            app = faust.App(
                "corrfl-monitor",
                broker=[f"kafka://{server}" for server in kafka.bootstrap.split(",")],
                datadir=folder,
                web_enabled=False,
                topic_allow_declare=False,
                topic_disable_leader=True,
                table_standby_replicas=0,
                broker_session_timeout=6,
                broker_heartbeat_interval=1,
            )
            app.agent(app.topic(topics.SCORES, key_serializer="raw", value_serializer="raw"))(read)
            await app.start()
            life.checks.append(lambda: bool(app.consumer.assignment()))
            await life.stopping.wait()
            await app.stop()

    serve("monitor", serving, main, [web.get("/metrics", metrics)])
