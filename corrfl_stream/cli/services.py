"""The commands that run one service each, and the one that steers a replay."""

import asyncio
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from corrfl_schemas.errors import InputError
from corrfl_schemas.fields import to_iso
from corrfl_stream.cli.arguments import DataOrDefault, read_rooms
from corrfl_stream.cli.sections import with_settings
from corrfl_stream.settings import (
    BROKER_PORT,
    Files,
    Kafka,
    Learning,
    Pace,
    Patience,
    Schedule,
    Section,
    Serving,
    to_minutes,
)

if TYPE_CHECKING:
    from corrfl_stream.warm_start import SavedState


class Start(Section):
    warm_start: Path | None = None
    """Start the rooms that have no checkpoint from this file of `backtest --save-state`."""

    def saved(self, learning: Learning) -> "SavedState":
        from corrfl_stream.services.checkpoints import check_fit
        from corrfl_stream.warm_start import SavedState

        saved = SavedState.read(self.warm_start) if self.warm_start else SavedState(learning.recipe, {}, {})
        check_fit(str(self.warm_start), saved.recipe, learning.recipe)
        return saved


def broker(
    state: Annotated[
        Path | None, typer.Option(help="Kafka's data. By default in your user data folder.")
    ] = None,
    port: Annotated[int, typer.Option(min=1, max=65535, help="On 127.0.0.1.")] = BROKER_PORT,
) -> None:
    """Run a single-node Kafka on loopback, with no Docker."""
    import platformdirs

    from corrfl_stream.demo.broker import prepare_broker
    from corrfl_stream.demo.processes import free_ports

    free, controller_port = free_ports(port, 0)
    if free != port:
        raise InputError(f"Port {port} is in use. Stop what uses it, or set another --port.")
    folder = state or platformdirs.user_data_path("corrfl") / "broker"
    command = prepare_broker(folder, port, controller_port).command
    print(f"Kafka starts on 127.0.0.1:{port}, with its data in {folder}.", file=sys.stderr, flush=True)
    os.execv(command[0], list(command))


@with_settings
def replay(
    data: DataOrDefault = None,
    *,
    group: Annotated[str | None, typer.Option(help="A group, or `labels`. By default all of them.")] = None,
    start_clock: Annotated[
        bool, typer.Option(help="With the labels, start the replay clock if it stands.")
    ] = True,
    files: Files,
    schedule: Schedule,
    pace: Pace,
    kafka: Kafka,
    serving: Serving,
) -> None:
    """Publish a group's readings, or the labels, on the shared replay clock."""
    from corrfl_producers.replay import sources
    from corrfl_stream.services.life import Life, serve
    from corrfl_stream.services.replay import Producer

    rooms = read_rooms(data, files)
    if group and group not in sources(rooms):
        raise InputError(f"--group {group}: the data has {', '.join(sources(rooms))}.")
    orders = schedule.orders(rooms)

    async def main(life: Life) -> None:
        names = [group] if group else sources(rooms)
        await asyncio.gather(
            *(Producer(rooms, n, kafka, pace.speed, orders, start_clock).run(life) for n in names)
        )

    serve(f"producer-{group}" if group else "producer", serving, main)


@with_settings
def worker(
    *,
    group: Annotated[
        str | None, typer.Option(help="Only this group's nodes. By default every group's.")
    ] = None,
    start: Start,
    learning: Learning,
    patience: Patience,
    kafka: Kafka,
    serving: Serving,
) -> None:
    """Train nodes, forecast every minute, and dispatch weights."""
    from corrfl_stream.learning.learner import warm_up
    from corrfl_stream.roles.worker import Worker
    from corrfl_stream.services.hosting import host

    if group is not None and not (group.isascii() and group.isalnum()):
        raise InputError(f"--group {group}: groups are named m1, m2 and so on.")
    seeds = start.saved(learning).seeds

    def make() -> Worker:
        role = Worker(learning.recipe, patience.timeouts, group, learning.precision)
        role.warm = seeds
        return role

    warm_up()
    host([make], kafka, serving)


@with_settings
def trainer(*, start: Start, learning: Learning, patience: Patience, kafka: Kafka, serving: Serving) -> None:
    """Average the groups, train CorrFL, rebuild missing groups, and make the room forecast."""
    from corrfl_stream.roles.combiner import Combiner
    from corrfl_stream.roles.trainer import Trainer
    from corrfl_stream.services.hosting import host

    recipe, timeouts = learning.recipe, patience.timeouts
    rebuildings = start.saved(learning).rebuildings

    def make() -> Trainer:
        role = Trainer(recipe, timeouts, learning.precision)
        role.warm = rebuildings
        return role

    host([make, lambda: Combiner(recipe, timeouts)], kafka, serving)


@with_settings
def referee(
    data: DataOrDefault = None, *, learning: Learning, files: Files, kafka: Kafka, serving: Serving
) -> None:
    """In a replay, score what the silent nodes would have forecast with each model."""
    from corrfl_stream.histories import histories
    from corrfl_stream.learning.learner import warm_up
    from corrfl_stream.roles.referee import Referee
    from corrfl_stream.services.hosting import host

    known = histories(read_rooms(data, files))
    warm_up()
    host([lambda: Referee(learning.recipe, known)], kafka, serving)


@with_settings
def outage(
    group: Annotated[str, typer.Argument(help="Such as m3.", show_default=False)],
    *,
    duration: Annotated[str | None, typer.Option("--for", help="In the data's time, such as 6h.")] = None,
    end: Annotated[bool, typer.Option("--end", help="End the group's outage now.")] = False,
    room: Annotated[str | None, typer.Option(help="Only in this room. By default in all.")] = None,
    kafka: Kafka,
) -> None:
    """Silence a group in a running replay."""
    from corrfl_stream.services.life import quiet_kafka_logs
    from corrfl_stream.services.steering import order_outage

    if end == (duration is not None):
        raise InputError("Give either --for, such as --for 6h, or --end.")
    try:
        minutes = 0 if end else min(to_minutes(duration), 5_000_000)
    except ValueError as error:
        raise InputError(f"--for {duration}: {error}.") from None
    quiet_kafka_logs()
    for order in asyncio.run(order_outage(kafka, group, room, minutes)):
        span = f"reports again from {to_iso(order.end)}"
        print(
            f"{order.room}: {group} {span if end else f'is silent from {to_iso(order.start)}, and {span}'}."
        )
