"""TOML configuration in which a mistyped key is an error, never a silent default."""

import os
import tomllib
from functools import reduce
from pathlib import Path
from typing import Self, TypeVar

import pydantic

from kp_proto.errors import ValidationError


class Settings(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def parse(cls, values: object) -> Self:
        try:
            return cls.model_validate(values)
        except pydantic.ValidationError as error:
            raise ValidationError.from_pydantic(error) from None


S = TypeVar("S", bound=Settings)


def read_settings(path: Path, model: type[S], variables: str | None = None) -> S:
    """Read the file. A variable named `variables`__SECTION__KEY overrides that key."""
    place = str(path)
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        settings = model.parse(values)
        for name in sorted(os.environ):
            if variables and name.startswith(f"{variables}__"):
                place = name if place == str(path) else f"{place}, {name}"
                *sections, key = name.lower().split("__")[1:]
                reduce(lambda table, section: table.setdefault(section, {}), sections, values)[key] = _value(
                    name
                )
        return settings if place == str(path) else model.parse(values)
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, ValidationError, TypeError, AttributeError) as error:
        raise ValidationError(f"{place}: {error}") from None


def _value(variable: str) -> object:
    """A list is written as in TOML. Anything else is text, which pydantic reads as the setting's type."""
    text = os.environ[variable]
    return tomllib.loads(f"list = {text}")["list"] if text.startswith("[") else text
