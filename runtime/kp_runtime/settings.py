"""TOML configuration in which a mistyped key is an error, never a silent default."""

import tomllib
from pathlib import Path
from typing import TypeVar

import pydantic

from kp_proto.errors import ValidationError


class Settings(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


S = TypeVar("S", bound=Settings)


def read_settings(path: Path, model: type[S]) -> S:
    try:
        return model.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise ValidationError(f"{path}: {error}") from None
    except pydantic.ValidationError as error:
        found = ValidationError.from_pydantic(error)
        raise ValidationError(f"{path}: {found}", found.issues) from None
