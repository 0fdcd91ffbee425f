"""When a connection's errors become a fault."""

import pytest

from corrfl_stream.services import reconnect


@pytest.mark.parametrize(("worked_s", "is_fault"), [(1, True), (60, True), (3600, False)])
def test_an_error_that_keeps_coming_is_a_fault_unless_the_connection_works_for_long_between(
    worked_s, is_fault
):
    connection = reconnect.Connection("Kafka", (ValueError,), passes=lambda _: False)
    for _ in range(reconnect.STRIKES):
        connection.connected()
        connection._up_since_s -= worked_s
        connection._note(ValueError("no"))
        connection.up = False
    assert bool(connection.fault()) == is_fault
