"""A scrape of many rooms does not keep Prometheus waiting, and is not served for long."""

import asyncio
import threading

from prometheus_client.core import GaugeMetricFamily

from corrfl_stream.services.monitor import scrapes
from corrfl_stream.services.monitor.scrapes import Scrapes


class Counting:
    def __init__(self):
        self.made, self.may_finish = 0, threading.Semaphore()

    def collect(self):
        assert self.may_finish.acquire(timeout=10)
        self.made += 1
        yield GaugeMetricFamily("made", "", self.made)


def test_the_last_scrape_is_served_while_the_next_is_made_but_not_once_it_is_old(monkeypatch):
    monkeypatch.setattr(scrapes, "REUSE", 0)
    served, collector = Scrapes(), Counting()

    async def scrape():
        return float((await served.text(lambda: collector, rooms=5000)).split()[-1])

    async def run():
        early = [await scrape() for _ in range(3)]
        monkeypatch.setattr(scrapes, "RENEWING_S", 0)
        collector.may_finish.release()
        return [*early, await scrape()]

    assert asyncio.run(run()) == [1, 1, 1, 2]
