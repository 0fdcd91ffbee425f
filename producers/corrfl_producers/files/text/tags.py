"""The tags that time-series databases pack into one cell, or into a column's name."""

import re
from dataclasses import replace

import pyarrow as pa

from corrfl_producers.files.text.cells import distinct
from corrfl_producers.files.text.tables import Table, check_shape

_PAIR = re.compile(r'([\w.-]{1,100})\s*[=:]\s*(?:"([^"]*)"|((?:\\.|[^,}])*))')
_TAGGED = re.compile(r"([^{]*)\{(.*)\}")


def read_tags(text: str) -> dict[str, str]:
    """From device=a,room=b and from Grafana's device="a", room: b."""
    pairs = _PAIR.findall(text)
    return {key: quoted or re.sub(r"\\(.)", r"\1", bare).strip(' "') for key, quoted, bare in pairs}


def split_tags(name: str) -> tuple[str, dict[str, str]]:
    """A column's name without its {tags}, and those."""
    match = _TAGGED.fullmatch(name)
    return (match[1].strip(), read_tags(match[2])) if match else (name, {})


def with_tag_columns(table: Table) -> Table:
    """Each tag in a column called `tags` gets a column of its own."""
    at = table.find("tags")
    if at is None:
        return table
    texts, places = distinct(table.columns[at])
    tags = [read_tags(text) if "=" in text else {} for text in texts]
    names = list(dict.fromkeys(name for row in tags for name in row))
    check_shape(table.file, len(table.lines), len(table.names) + len(names))
    columns = [pa.array([row.get(name, "") for row in tags], pa.string()).take(places) for name in names]
    # InfluxDB 1 calls the measurement `name`, which elsewhere is a device's.
    old = ["_measurement" if name == "name" and names else name for name in table.names]
    return replace(table, names=[*old, *names], columns=[*table.columns, *columns])
