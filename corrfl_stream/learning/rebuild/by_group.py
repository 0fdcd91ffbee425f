"""Tables by group."""

from collections.abc import Mapping
from typing import TypeVar

Value = TypeVar("Value")


def without(table: Mapping[str, Value], group: str) -> dict[str, Value]:
    return {name: value for name, value in table.items() if name != group}
