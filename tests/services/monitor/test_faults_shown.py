"""Faults reach the page, and the relay's denial is one."""

import asyncio
from typing import get_args

import pytest
from aiokafka.errors import GroupAuthorizationFailedError, KafkaConnectionError

from corrfl_schemas.liveness import Event, EventKind
from corrfl_schemas.scores import ServiceReport
from corrfl_stream.learning.recipe import Recipe
from corrfl_stream.reporting.ledger import FAULT_HOLDS_S
from corrfl_stream.reporting.room import LatestReports
from corrfl_stream.services import reconnect
from corrfl_stream.services.faults import faults
from corrfl_stream.services.lifecycle import Lifecycle
from corrfl_stream.services.monitor.board import Board
from corrfl_stream.services.monitor.page.render import render
from corrfl_stream.services.monitor.page.words import event_text
from corrfl_stream.services.relay.service import Relay
from corrfl_stream.settings.network import Kafka


def test_the_page_shows_a_fault_for_as_long_as_it_holds():
    idle = {"lag_records": 0, "step_s": 0, "delay_s": 0, "dead_letters": 0}
    board = Board()
    board.note(ServiceReport(service="relay", partition=0, sent_at_s=1000, fault="<b> broke", **idle), 1000)
    assert "The service relay has a fault. &lt;b&gt; broke" in render({0: board}, 1001)
    assert "has a fault" not in render({0: board}, 1001 + FAULT_HOLDS_S)


def test_the_page_has_words_for_every_event_of_a_room_that_is_still_there():
    for kind in set(get_args(EventKind)) - {"room_retired"}:
        assert kind not in event_text(LatestReports(), Event(kind=kind, room="lab", time=0))


@pytest.mark.parametrize(("error", "count"), [(GroupAuthorizationFailedError, 1), (KafkaConnectionError, 0)])
def test_a_denial_is_a_fault_of_the_relay_and_a_lost_broker_is_not(monkeypatch, error, count):
    monkeypatch.setattr(reconnect, "STRIKES", 1)
    relay, seen = Relay(Kafka(), Recipe()), []

    async def run():
        lifecycle = Lifecycle()

        async def fail(_):
            seen.append(list(faults().values()))
            if seen[1:]:
                lifecycle.stopping.set()
            raise error

        relay._relay = fail
        await relay.run(lifecycle, 1)

    asyncio.run(run())
    assert [error.__name__ in text for text in seen[-1]] == [True] * count
