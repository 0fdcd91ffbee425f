"""The command that writes models for use on a node."""

import asyncio
from pathlib import Path
from typing import Annotated

import typer

from corrfl_schemas.errors import InputError
from corrfl_stream.cli.sections import with_settings
from corrfl_stream.settings.learning import Learning
from corrfl_stream.settings.network import Kafka


@with_settings
def export(
    *,
    out: Annotated[Path, typer.Option(help="The folder for ROOM/NODE.safetensors and .onnx.")] = Path(
        "models"
    ),
    from_state: Annotated[
        Path | None,
        typer.Option(help="A file from `backtest --save-state`. Without it, the running system in Kafka."),
    ] = None,
    room: Annotated[str | None, typer.Option(help="Only this room's nodes.")] = None,
    node: Annotated[str | None, typer.Option(help="Only the node of this name.")] = None,
    learning: Learning,
    kafka: Kafka,
) -> None:
    """Write each node's current model, scaling included, as safetensors and ONNX."""
    from corrfl_stream.offline.export import nodes_of, write_node
    from corrfl_stream.services.kafka.peek import worker_rooms
    from corrfl_stream.services.lifecycle import quiet_kafka_logs
    from corrfl_stream.state.warm_start import SavedState, seeds_of

    if from_state:
        saved = SavedState.read(from_state)
        recipe, seeds = saved.recipe, list(saved.seeds.items())
    else:
        quiet_kafka_logs()
        recipe = learning.recipe
        seeds = [(r.roster.room, seeds_of(r)) for r in asyncio.run(worker_rooms(kafka, recipe))]
    nodes = list(nodes_of(recipe, seeds))
    if not nodes:
        raise InputError(
            "No checkpoint holds a node yet. Workers write one at least hourly, and when they stop. "
            "Try again later, or give --from-state FILE."
        )
    if not (wanted := [n for n in nodes if room in (None, n.room) and node in (None, n.name)]):
        known = ", ".join(f"{n.room}/{n.name}" for n in nodes[:20])
        raise InputError(f"No node fits --room and --node. As room/node, there are {known}.")
    for chosen in wanted:
        print(*write_node(chosen, recipe, out), sep="\n")
