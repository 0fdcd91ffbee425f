"""A scrape of many rooms does not keep Prometheus waiting, and is not served for long."""

import asyncio
import threading
import time

import pytest

from corrfl_stream.demo.processes import free_ports
from corrfl_stream.services.monitor import scrapes
from corrfl_stream.services.monitor.scrapes import ScrapeCache
from testbed.ops_tools import ask, prometheus
from testbed.reports import START, announce, whole_room
from testbed.stack import Cluster, wait_for


class Counting:
    def __init__(self):
        self.made, self.may_finish = 0, threading.Semaphore(0)

    def write(self):
        assert self.may_finish.acquire(timeout=10)
        self.made += 1
        return b"made %d" % self.made


def test_no_scrape_waits_for_the_rooms_and_the_last_are_served_meanwhile_unless_they_are_old(monkeypatch):
    monkeypatch.setattr(scrapes, "REUSE", 0)
    texts, collector = ScrapeCache(), Counting()

    async def scrape():
        text, age_s = await texts.newest(lambda: collector.write, rooms=5000, timeout_s=0.03)
        assert (age_s is None) == (not text)
        return text and float(text.split()[-1])

    async def made():
        collector.may_finish.release()
        await texts._making

    async def run():
        first = [await scrape(), await scrape()]
        await made()
        meanwhile = [await scrape(), await scrape()]
        with monkeypatch.context() as later:
            later.setattr(scrapes, "RENEWING_S", 0)
            too_old = await scrape()
        await made()
        renewed = await scrape()
        await made()
        return [*first, *meanwhile, too_old, renewed]

    assert asyncio.run(run()) == [b"", b"", 1, 1, b"", 2]


@pytest.mark.slow
def test_no_scrape_of_the_shipped_prometheus_fails_with_5000_rooms(tmp_path):
    def ever(query):
        return [float(series["value"][1]) for series in ask(url, "query", query=query)]

    with Cluster(tmp_path, partitions=5) as cluster:
        minute = int(time.time() // 60) - START
        announce(cluster.kafka, [report for n in range(5000) for report in whole_room(f"room{n:04}", minute)])
        monitor = cluster.start("monitor", "monitor")
        cluster.ready()
        with prometheus(
            tmp_path / "prometheus", cluster.url("monitor"), f"//127.0.0.1:{free_ports(0)[0]}"
        ) as url:
            wait_for(lambda: ever("count(corrfl_room_info)") == [5000], "every room", 240, 2)
            assert ever("min_over_time(up[1h])") == [1]
            assert ever("max_over_time(scrape_samples_scraped[1h])")[0] > 400_000
        assert monitor.status is None
