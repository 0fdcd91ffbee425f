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
    from corrfl_stream.offline.export import nodes_of, stems_of, write_node
    from corrfl_stream.services.kafka.peek import worker_rooms
    from corrfl_stream.services.lifecycle import quiet_kafka_logs
    from corrfl_stream.state.warm_start import SavedState

    if from_state:
        saved = SavedState.read(from_state)
        rooms = [(name, saved.recipe, learned.groups) for name, learned in saved.learned("worker").items()]
    else:
        quiet_kafka_logs()
        running = asyncio.run(worker_rooms(kafka))
        rooms = [(each.roster.room, each.recipe, each.current_models().groups) for each in running]
    nodes = [made for name, recipe, groups in rooms for made in nodes_of(name, recipe, groups)]
    if not nodes:
        raise InputError(
            "No checkpoint holds a node yet. Workers write one at least hourly, and when they stop. "
            "Try again later, or give --from-state FILE."
        )
    if not (wanted := [n for n in nodes if room in (None, n.room) and node in (None, n.name)]):
        known = ", ".join(f"{n.room}/{n.name}" for n in nodes[:20])
        raise InputError(f"No node fits --room and --node. As room/node, there are {known}.")
    stems, failed = stems_of(nodes), []
    for chosen in wanted:
        try:
            print(*write_node(chosen, out / stems[chosen.room, chosen.name]), sep="\n")
        except OSError as error:
            failed.append(f"{chosen.room}/{chosen.name}: {error.strerror} ({error.filename or out})")
    if failed:
        heading = f"{len(failed)} of {len(wanted)} nodes could not be written. Check --out {out}."
        raise InputError("\n  ".join([heading, *failed]))
