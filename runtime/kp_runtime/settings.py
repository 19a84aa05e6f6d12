"""TOML configuration in which a mistyped key is an error, never a silent default."""

import tomllib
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


def read_settings(path: Path, model: type[S]) -> S:
    try:
        return model.parse(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, ValidationError) as error:
        raise ValidationError(f"{path}: {error}") from None
