"""The stored models change only on purpose, and never with the classes that do the work."""

from dataclasses import dataclass, make_dataclass

import numpy as np
import pytest
from pydantic import Field, ValidationError

from corrfl_schemas.errors import InputError
from corrfl_stream.learning.recipe import Recipe
from corrfl_stream.roles.core import stored as core
from corrfl_stream.roles.core.inbox import Inbox
from corrfl_stream.roles.saving import from_part
from corrfl_stream.storage import parts
from corrfl_stream.storage.model import VERSION, Stored
from corrfl_stream.storage.parts import to_part
from tests.formats.describe import FOLDER, RELEASED, layouts


@dataclass
class Group:
    missing: bool = False


class StoredGroup(Stored, twin=Group):
    missing: bool


Renamed = make_dataclass("Renamed", [("is_missing", bool, False)])


def test_no_stored_model_has_changed_within_its_version():
    assert layouts() == {path.name: path.read_text() for path in FOLDER.iterdir()}, (
        "give the change a migration, and run: python -m tests.formats.describe"
    )


def test_every_earlier_version_has_its_samples():
    assert RELEASED.keys() >= set(range(1, VERSION))
    assert all(
        (FOLDER.parents[1] / "released" / commit / "roles.zip").exists() for commit in RELEASED.values()
    )


def test_renaming_a_working_field_changes_no_stored_byte_and_loses_nothing():
    class StoredRenamed(Stored, twin=Renamed):
        missing: bool = Field(validation_alias="is_missing")

    part = to_part(StoredGroup, Group(missing=True))
    assert to_part(StoredRenamed, Renamed(is_missing=True)) == part
    assert from_part(StoredRenamed, part, Recipe()) == Renamed(is_missing=True)


def test_a_rename_that_its_twin_was_not_told_of_fails_at_once():
    with pytest.raises(TypeError, match="is_missing"):

        class Untold(Stored, twin=Renamed):
            missing: bool


def test_a_stored_field_may_have_no_default():
    with pytest.raises(TypeError, match="has a default"):

        class Lenient(Stored, twin=Group):
            missing: bool = False


def test_a_changed_model_refuses_what_was_stored_until_it_has_a_migration(monkeypatch):
    monkeypatch.setattr(parts, "VERSION", VERSION + 1)
    monkeypatch.setattr("corrfl_stream.storage.model.VERSION", VERSION + 1)

    class Changed(Stored, twin=Renamed):
        is_missing: bool

    with monkeypatch.context() as earlier:
        earlier.setattr(parts, "VERSION", VERSION)
        part = to_part(StoredGroup, Group(missing=True))
    with pytest.raises(ValidationError, match="Extra inputs"):
        from_part(Changed, part, Recipe())
    setattr(Changed, f"from_version_{VERSION}", staticmethod(lambda old: {"is_missing": old["missing"]}))
    assert from_part(Changed, part, Recipe()).is_missing


def test_a_later_version_is_refused(monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(parts, "VERSION", VERSION + 1)
        part = to_part(StoredGroup, Group())
    with pytest.raises(InputError, match="Upgrade"):
        from_part(StoredGroup, part, Recipe())


@pytest.mark.parametrize("values", [np.zeros(3), np.zeros((3, 1), np.float32)])
def test_an_array_of_another_layout_is_not_stored(values):
    with pytest.raises(ValidationError, match="is not float64"):
        to_part(core.Inbox, Inbox(np.arange(3), values))
