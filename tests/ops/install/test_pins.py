"""The small install's list agrees with the full one's."""

import re
import tomllib

from testbed import ROOT


def names(requirements):
    return {re.match(r"[\w-]+", line)[0] for line in requirements}


def test_a_site_installs_part_of_the_dependencies_at_the_same_pins():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    _comment, *pins, ourselves = (ROOT / "requirements-site.txt").read_text().splitlines()
    assert ourselves == "."
    assert set(pins) <= set((ROOT / "constraints.txt").read_text().splitlines()), "run `make constraints`"
    assert set(project["dependency-groups"]["site"]) <= names(project["project"]["dependencies"]) & names(
        pins
    )
