"""Where a setting's value comes from: a flag, a `CORRFL_*` variable or the TOML file, in that order."""

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import create_model
from pydantic_settings import BaseSettings, SettingsConfigDict

from corrfl_schemas.errors import InputError
from corrfl_stream.settings.section import Section, split


class _FlagsAndVariables(BaseSettings):
    # Values stay as they were written, for the sections to read. An empty variable is one that is not set.
    model_config = SettingsConfigDict(env_prefix="CORRFL_", env_ignore_empty=True, enable_decoding=False)


def gather(names: Iterable[str], flags: Mapping[str, Any], config: Path | None) -> dict[str, Any]:
    """The value of each of these settings that is given anywhere."""
    fields: dict[str, Any] = dict.fromkeys(names, (Any, None))
    given = create_model("Given", __base__=_FlagsAndVariables, **fields)(**flags)
    in_file = {name: value for name, value in _read(config).items() if name in fields} if config else {}
    return in_file | given.model_dump(exclude_unset=True)


def _read(config: Path) -> dict[str, Any]:
    """One file serves every command, so it may hold the settings of any."""
    try:
        table = tomllib.loads(config.read_text("utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{config} is not TOML: {error}.") from None
    values = {key.replace("-", "_"): value for key, value in table.items()}
    split(values, *_sections(Section))
    return values


def _sections(base: type[Section]) -> list[type[Section]]:
    return [section for child in base.__subclasses__() for section in (child, *_sections(child))]
