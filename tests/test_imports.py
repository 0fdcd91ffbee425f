"""Tests and benchmarks share their helpers through testbed/, and in no other way."""

import ast

import pytest

from testbed import ROOT


def imported(path):
    """The dotted name of all that the file imports, anywhere in it."""
    package = path.relative_to(ROOT).parts[:-1]
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parent = package[: len(package) + 1 - node.level] if node.level else ()
            yield from (".".join(filter(None, [*parent, node.module, alias.name])) for alias in node.names)


def is_test_module(name):
    return name.startswith("tests.") and any(
        part.startswith("test_") or part == "conftest" for part in name.split(".")
    )


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [("tests", {"benchmarks"}), ("benchmarks", {"tests"}), ("testbed", {"tests", "benchmarks"})],
)
def test_no_file_imports_a_test_module_or_a_folder_that_it_must_not(folder, forbidden):
    imports = [(path, name) for path in sorted((ROOT / folder).rglob("*.py")) for name in imported(path)]
    assert imports
    assert [
        f"{path.relative_to(ROOT)} imports {name}"
        for path, name in imports
        if name.partition(".")[0] in forbidden or is_test_module(name)
    ] == []
