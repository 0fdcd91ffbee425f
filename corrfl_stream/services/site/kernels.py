"""Has every kernel ready before the first minute, which could not wait for a compiler."""

import os
import sys

from numba.core import event

from corrfl_producers.trust import panel
from corrfl_stream.learning.forecast import learner
from corrfl_stream.roles.outlook import role as outlook

_STARTED_AGAIN = "_CORRFL_STARTED_AGAIN"


class _CompilerWatch(event.Listener):
    ran = False

    def on_start(self, _: event.Event) -> None:
        if not self.ran:
            print("Compiling for this machine, which takes a minute or more, once.", file=sys.stderr)
        self.ran = True

    def on_end(self, _: event.Event) -> None:
        pass


def warm_up() -> None:
    for module in (panel, learner, outlook):
        module.warm_up()


def warm_up_lean() -> None:
    """The compiler never gives its memory back, so once it has run, the process starts again."""
    with event.install_listener("numba:compile", watch := _CompilerWatch()):
        warm_up()
    if watch.ran and _STARTED_AGAIN not in os.environ:
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | {_STARTED_AGAIN: "1"})
