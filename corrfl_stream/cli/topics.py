"""The command that creates the topics, and gives them all the same number of partitions."""

from typing import Annotated

import typer

from corrfl_schemas.errors import InputError
from corrfl_schemas.upstream import down_topic, up_topic
from corrfl_stream.cli.sections import with_settings
from corrfl_stream.settings.network import Kafka
from corrfl_stream.settings.site import check_site_name


@with_settings
def topics(
    *,
    site: Annotated[
        list[str] | None, typer.Option(help="Also the two topics of this site. It may be repeated.")
    ] = None,
    kafka: Kafka,
) -> None:
    """Create missing topics, and add partitions until each has --partitions, or as many as any other."""
    from corrfl_stream.services.kafka.clients import even_out, prepare_site, run_command

    try:
        names = [check_site_name(name) for name in site or ()]
    except ValueError as error:
        raise InputError(f"--site: {error}.") from None
    partitions = run_command(even_out(kafka))
    print(f"Every topic is there, with {partitions} partition{'s' * (partitions > 1)}.")
    for name in names:
        run_command(prepare_site(kafka, name))
        print(f"The login of {name} needs Write on {up_topic(name)}, and Read on {down_topic(name)}.")
