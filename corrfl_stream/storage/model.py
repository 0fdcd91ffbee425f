"""The base of every stored model, and the version that they share.

A *working* class, which the running code uses, is never stored itself. Its *twin* lists what is stored:

    class Presence(Stored, twin=liveness.Presence):
        missing: bool = Field(validation_alias="is_missing")

The alias is the working field's name, so renaming that changes no stored byte. A twin has no defaults and
refuses unknown fields, and one that does not match its working class fails as it is imported.

To change what is stored, raise VERSION if it has been released, and give the twin a `from_version_N` that
takes its JSON of version N and returns that of N + 1. If it has a parameter `arrays`, it is given the arrays
that the JSON names.
"""

import dataclasses
import inspect
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationInfo, model_validator

from corrfl_schemas.errors import InputError

VERSION = 3
Json = dict[str, Any]
Arrays = Mapping[str, Any]


@dataclasses.dataclass(frozen=True)
class Source:
    """The version and the arrays of the part that a model is being read from."""

    version: int
    arrays: Arrays


class Stored(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        defer_build=True,
        ser_json_inf_nan="constants",
        ser_json_bytes="base64",
        val_json_bytes="base64",
    )

    _twin: ClassVar[Any] = None
    _not_stored: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls, twin: type | None = None, not_stored: tuple[str, ...] = ()) -> None:
        """A field that is `not_stored` comes from the settings given to `working`, or starts afresh."""
        cls._twin, cls._not_stored = twin, not_stored

    @classmethod
    def __pydantic_init_subclass__(cls, **_: Any) -> None:
        if defaults := [name for name, field in cls.model_fields.items() if not field.is_required()]:
            raise TypeError(f"{cls.__name__}.{defaults[0]} has a default, which would hide a lost field")
        if cls._twin:
            working = {field.name for field in dataclasses.fields(cls._twin)}
            if apart := working ^ {*cls.working_names().values(), *cls._not_stored}:
                raise TypeError(f"{cls.__module__}.{cls.__name__} and its twin differ in {sorted(apart)}")

    @classmethod
    def working_names(cls) -> dict[str, str]:
        return {name: str(field.validation_alias or name) for name, field in cls.model_fields.items()}

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(info.context, Source):
            for version in range(info.context.version, VERSION):
                if migration := getattr(cls, f"from_version_{version}", None):
                    takes_arrays = "arrays" in inspect.signature(migration).parameters
                    value = migration(value, info.context.arrays) if takes_arrays else migration(value)
        return value

    @classmethod
    def of(cls, working: object) -> Self:
        return cls.model_validate(working, from_attributes=True)

    @classmethod
    def from_json(cls, text: bytes | str, source: Source) -> Self:
        return cls.model_validate_json(text, context=source, by_alias=False, by_name=True)

    def working_fields(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        names = self.working_names()
        given = {name: settings[name] for name in self._not_stored if name in settings}
        return given | {names[name]: _working(value, settings) for name, value in self}

    def working(self, settings: Mapping[str, Any]) -> Any:
        return self._twin(**self.working_fields(settings))


def _working(value: Any, settings: Mapping[str, Any]) -> Any:
    if isinstance(value, Stored):
        return value.working(settings)
    if isinstance(value, dict):
        return {key: _working(item, settings) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_working(item, settings) for item in value)
    return value


def refuse_newer(what: object, version: int, newest: int) -> None:
    if version > newest:
        raise InputError(
            f"{what} has format {version}, and this release reads up to {newest}. Upgrade corrfl-stream."
        )


def without(old: Json, *names: str) -> Json:
    return {name: value for name, value in old.items() if name not in names}


def renamed(old: Json, **new_names: str) -> Json:
    return {new_names.get(name, name): value for name, value in old.items()}
