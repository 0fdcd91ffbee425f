"""The roles in one process, with a queue for each in place of Kafka."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from corrfl_schemas.messages import Message, topic_of
from corrfl_stream.roles.core.role import Role


class Driver:
    """Nothing times out unless `sweep` is called. Outages are then found by the progress marks alone."""

    def __init__(self, roles: Sequence[Role[Any]], listen: Callable[[Message], None]) -> None:
        self._queues: dict[Role[Any], list[Message]] = {role: [] for role in roles}
        self._listen = listen

    def publish(self, messages: Iterable[Message]) -> None:
        for message in messages:
            self._listen(message)
            topic = topic_of(message)
            for role, queue in self._queues.items():
                if topic in role.inputs:
                    queue.append(message)

    def settle(self, now_s: float = 0, clock_min: int | None = None) -> None:
        """Run until no role has anything left to read."""
        while any(self._queues.values()):
            for role, queue in self._queues.items():
                if queue:
                    self._queues[role] = []
                    self.publish(role.step(queue, now_s, caught_up=False, clock_min=clock_min))

    def sweep(self, now_s: float, clock_min: int | None) -> None:
        """Settle, and then tell each role in turn that it has read all there is."""
        self.settle(now_s, clock_min)
        for role in self._queues:
            self.publish(role.step([], now_s, caught_up=True, clock_min=clock_min))
            self.settle(now_s, clock_min)

    def report(self) -> None:
        """Give the listener every role's running totals."""
        for role in self._queues:
            for report in role.reports():
                self._listen(report)
