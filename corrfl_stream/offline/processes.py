"""One replay's rooms, divided among forked processes.

Rooms meet only at the sharer, whose answers do not depend on which room is ahead. It runs in the parent, so
the results are those of one process.
"""

import multiprocessing
import os
import signal
import sys
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, wait
from typing import Generic, NamedTuple, TypeVar

from corrfl_producers.replay import rosters_of
from corrfl_producers.room import Room
from corrfl_schemas.errors import InputError
from corrfl_schemas.messages import Message
from corrfl_schemas.sharing import RoomWeights, SharedWeights
from corrfl_stream.offline.playback import Playback, local_sharer

LEAST_WORK = 200_000
"""The least `_work` that is worth a process of its own: about half a second."""

Result = TypeVar("Result")


def usable_cores() -> int:
    """Only on Linux is it safe to fork with numpy loaded, so elsewhere this is 1."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else 1


def in_processes(
    job: Callable[[Playback], Result], rooms: Sequence[Room], most: int, progress: Callable[[float], None]
) -> list[Result]:
    """Run `job` on each process's rooms, in at most `most` processes. A job's error is raised here."""
    count = min(most, len(rooms), sum(map(_work, rooms)) // LEAST_WORK)
    if count < 2:
        return [job(Playback.of(rooms, progress))]
    rosters = {roster.room: roster for roster in rosters_of(rooms, speed=None)}
    children: list[_Child[Result]] = []
    processes = []
    try:
        for own in _divided(rooms, count):
            near, far = multiprocessing.Pipe()
            children.append(_Child(near, {room.name for room in own}))
            parent = _Parent(far)
            playback = Playback(own, [rosters[room.name] for room in own], parent.share, parent.progress)
            arguments = (job, playback, far, [child.pipe for child in children])
            process = multiprocessing.get_context("fork").Process(target=_run_child, args=arguments)
            process.start()
            processes.append(process)
            far.close()
        _serve(children, progress)
    finally:
        for process in processes:
            process.kill()
            process.join()
        for child in children:
            child.pipe.close()
    return [result for child in children for result in child.results]


def _work(room: Room) -> int:
    """The outlook's time grows with the minutes, and the federation's with the readings."""
    return room.end - room.start + 2 * sum(len(node.minutes) for node in room.nodes)


def _divided(rooms: Sequence[Room], count: int) -> list[list[Room]]:
    """From the largest room down, each goes to the process that has the least work so far."""
    work, places = [0] * count, {}
    for room in sorted(rooms, key=_work, reverse=True):
        places[room.name] = place = work.index(min(work))
        work[place] += _work(room)
    return [[room for room in rooms if places[room.name] == place] for place in range(count)]


class _Update(NamedTuple):
    """From a child. Its last message is instead an exception, or a list that holds its result."""

    weights: list[RoomWeights]
    waits: bool
    """Whether the child now waits for a reply: a list of answers, which is empty if none can come."""
    done: float


@dataclass
class _Parent:
    """The parent, as a child sees it."""

    pipe: Connection
    unanswered: set[str] = field(default_factory=set)
    done: float = 0

    def share(self, weights: list[RoomWeights]) -> list[Message]:
        self.unanswered |= {each.room for each in weights if each.asks}
        self.pipe.send(_Update(weights, bool(self.unanswered), self.done))
        answers: list[Message] = self.pipe.recv() if self.unanswered else []
        self.unanswered -= {answer.room for answer in answers if isinstance(answer, SharedWeights)}
        return answers

    def progress(self, done: float) -> None:
        self.done = done


def _run_child(
    job: Callable[[Playback], object], playback: Playback, pipe: Connection, inherited: list[Connection]
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C ends the parent, which ends its children.
    for other in inherited:
        other.close()  # If the parent is killed, this child's pipe must then break.
    try:
        pipe.send([job(playback)])
    except (ConnectionError, EOFError):
        return
    except Exception as error:
        pipe.send(error if isinstance(error, InputError) else RuntimeError(traceback.format_exc()))


@dataclass
class _Child(Generic[Result]):
    """A child, as the parent sees it."""

    pipe: Connection
    rooms: set[str]
    answers: list[Message] = field(default_factory=list)
    waits: bool = False
    done: float = 0
    results: list[Result] = field(default_factory=list)
    """It holds the job's result once the child has finished."""

    def receive(self) -> list[RoomWeights]:
        try:
            message = self.pipe.recv()
        except (ConnectionError, EOFError):
            raise InputError(
                "A backtest process was killed, perhaps for lack of memory. Choose fewer rooms with --room."
            ) from None
        if isinstance(message, Exception):
            raise message
        if isinstance(message, _Update):
            self.waits, self.done = message.waits, message.done
            return message.weights
        self.results, self.done = message, 1
        return []


def _serve(children: Sequence[_Child[Result]], progress: Callable[[float], None]) -> None:
    """Be the children's sharer until all have finished."""
    share, child_of = local_sharer(), {room: child for child in children for room in child.rooms}
    while running := [child for child in children if not child.results]:
        ready = wait([child.pipe for child in running])
        weights = [each for child in running if child.pipe in ready for each in child.receive()]
        for answer in share(weights):
            child_of[getattr(answer, "room", "")].answers.append(answer)
        # When all wait in vain, their answers rest on minutes that have yet to be played.
        stuck = all(child.results or (child.waits and not child.answers) for child in running)
        for child in running:
            if child.waits and (child.answers or stuck):
                child.pipe.send(child.answers)
                child.answers, child.waits = [], False
        progress(sum(child.done for child in children) / len(children))
