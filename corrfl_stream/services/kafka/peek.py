"""The workers' rooms as their latest checkpoints hold them. Nothing is written, and nobody is fenced."""

from corrfl_stream.learning.recipe import Recipe
from corrfl_stream.roles.core.timing import Timeouts
from corrfl_stream.roles.worker.role import Worker, WorkerRoom
from corrfl_stream.services.kafka import clients
from corrfl_stream.services.kafka.checkpoints import Checkpoints, services_with_state
from corrfl_stream.settings.network import Kafka


async def worker_rooms(kafka: Kafka, recipe: Recipe) -> list[WorkerRoom]:
    """A room comes once for each worker that has some of its groups."""
    partitions = await clients.prepare_topics(kafka)
    names = [name for name in await services_with_state(kafka) if name.startswith("worker")]
    rooms: list[WorkerRoom] = []
    for name in names:
        for partition in range(partitions):
            if saved := await Checkpoints(kafka, name, partition).read(recipe, partitions):
                worker = Worker(recipe, Timeouts(), None, "exact")
                worker.restore(saved.parts)
                rooms += worker.rooms.values()
    return rooms
