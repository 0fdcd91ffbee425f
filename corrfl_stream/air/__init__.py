"""A room's air: the trusted CO₂, the estimate, the forecast, and whether to ventilate.

Start at `controller.py`.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from corrfl_stream.air.controller import Controller

__all__ = ["Controller"]


def __getattr__(name: str) -> Any:
    """Import the controller only when it is asked for, since the settings need nothing that slow to load."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from corrfl_stream.air import controller

    return controller.Controller
