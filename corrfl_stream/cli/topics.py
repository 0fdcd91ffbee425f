"""The command that creates the topics, and gives them all the same number of partitions."""

import asyncio

from corrfl_stream.cli.sections import with_settings
from corrfl_stream.settings.network import Kafka


@with_settings
def topics(*, kafka: Kafka) -> None:
    """Create missing topics, and add partitions until each has --partitions, or as many as any other."""
    from corrfl_stream.services.kafka.clients import even_out
    from corrfl_stream.services.lifecycle import quiet_kafka_logs

    quiet_kafka_logs()
    partitions = asyncio.run(even_out(kafka))
    print(f"Every topic is there, with {partitions} partition{'s' * (partitions > 1)}.")
