"""Settings that are checked when they are made, and whose errors name the valid keys and values."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from coloc.errors import ColocError


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Any, where: str) -> Self:
        """Validate `values`, which stand at `where`."""
        try:
            return cls.model_validate(values)
        except ValidationError as errors:
            error = min(errors.errors(), key=lambda error: error["type"] != "extra_forbidden")
            problem = error["msg"] if error["type"] == "missing" else f"{error['msg']}, not {error['input']!r}"
            if error["type"] == "extra_forbidden":
                valid = [name for name, field in cls.model_fields.items() if not field.exclude]
                problem = f"unknown key; the valid ones are {', '.join(valid) or 'none'}"
            raise ColocError(f"{'.'.join([where, *map(str, error['loc'][:1])])}: {problem}") from None
