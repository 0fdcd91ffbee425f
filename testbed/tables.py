"""Small tables to write, and rooms in a form that is easy to compare."""

from datetime import datetime, timedelta

START = datetime(2024, 3, 14, 9)
WOBBLE = [0, 3, 7, 6, 11, 14, 13, 19, 22, 21, 27, 30]
"""Twelve readings' rise, uneven as a room's is."""


def at(minutes, form="%Y-%m-%dT%H:%M:%SZ"):
    return f"{START + timedelta(minutes=minutes):{form}}"


def table(header, lines):
    return "\n".join([header, *lines]) + "\n"


def wide(columns, step_min=5):
    """Each column starts at its number and rises by a hundredth of it, or is the list that is given."""
    rising = {
        name: start
        if isinstance(start, list)
        else [round(start * (1 + w / 3000), 3 - 2 * (start > 99)) for w in WOBBLE]
        for name, start in columns.items()
    }
    rows = zip(*rising.values(), strict=True)
    names = ",".join(f'"{name}"' for name in columns)
    return table(
        f"time,{names}", (",".join([at(step_min * i), *map(str, row)]) for i, row in enumerate(rows))
    )


def firsts(room):
    """Each node's first value of each channel."""
    return {node.name: dict(zip(node.channels, node.values[0].tolist(), strict=True)) for node in room.nodes}


def starts_at(room):
    return datetime(1970, 1, 1) + timedelta(minutes=room.start)
