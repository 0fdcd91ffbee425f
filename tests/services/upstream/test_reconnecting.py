"""A link that fails over and over."""

import asyncio
import gc
import ssl

from corrfl_stream.services import reconnect
from corrfl_stream.services.lifecycle import Lifecycle, quiet_kafka_logs
from corrfl_stream.services.upstream import client
from corrfl_stream.services.upstream.mailbox import Mailbox
from corrfl_stream.settings.network import Kafka
from testbed.centre import LEARNING


def contexts():
    return sum(type(held) is ssl.SSLContext for held in gc.get_objects())


def test_failed_attempts_over_tls_leave_nothing_behind(monkeypatch):
    monkeypatch.setattr(client, "LONGEST_RETRY_S", 0)
    monkeypatch.setattr(reconnect, "WAITS_A_COLLECTION", 0)
    monkeypatch.setattr(reconnect, "_collect_after_s", 0)
    mailbox, lifecycle, counts = Mailbox("north", LEARNING.recipe, "4bit"), Lifecycle(), []

    def hang_up(_, writer):
        writer.close()
        counts.append(contexts())
        if len(counts) == 16:
            lifecycle.stopping.set()

    async def run():
        async with await asyncio.start_server(hang_up, "127.0.0.1", 0) as server:
            kafka = Kafka(bootstrap=f"127.0.0.1:{server.sockets[0].getsockname()[1]}", tls=True)
            await client.UpstreamClient(kafka, mailbox, list).run(lifecycle)

    quiet_kafka_logs()
    # As in a service, which collects seldom and never visits what it had imported.
    gc.freeze()
    gc.disable()
    try:
        asyncio.run(run())
    finally:
        gc.enable()
        gc.unfreeze()
    assert max(counts[8:]) <= max(counts[:8]) and "cannot be reached" in mailbox.trouble
