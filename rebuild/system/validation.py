"""Checks what people write in TOML against a model, and words the errors for them."""

import typing
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from rebuild.errors import UsageError, did_you_mean


class Table(BaseModel):
    """A TOML table in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


T = TypeVar("T", bound=Table)


def validate(model: type[T], data: dict[str, Any], file: Path, **how: Any) -> T:
    """`how` is for pydantic's `model_validate`."""
    try:
        return model.model_validate(data, **how)
    except ValidationError as invalid:
        # A later format has unknown keys, and a misspelt key leaves the right one missing.
        error = min(
            invalid.errors(),
            key=lambda e: (e["loc"] != ("format",), e["type"] != "extra_forbidden"),
        )
        location = error["loc"]
        key = "".join(f"[{p + 1}]" if isinstance(p, int) else f".{p}" for p in location).lstrip(".")
        if error["type"] == "extra_forbidden":
            known = list(_table_at(model, location[:-1]).model_fields)
            hint = f"{did_you_mean(str(location[-1]), known)}The keys here are: {', '.join(known)}."
            raise UsageError(f"{file}: unknown key '{key}'", hint) from None
        if error["type"] == "missing":
            raise UsageError(f"{file}: key '{key}' is missing", "Add it.") from None
        if key == "format":
            raise UsageError(
                f"{file}: key 'format' is {error['input']!r}; this release reads format "
                f"{error['ctx']['expected']}",
                "Upgrade rebuild, or write one of those numbers, without quotes.",
            ) from None
        problem = error["msg"].removeprefix("Value error, ").replace("valid tuple", "list")
        where = f"key '{key}': " if key else ""
        hint = "Correct it and run again."
        if error["type"] == "tuple_type":
            is_table = isinstance(error["input"], dict)
            hint = f"Write [[{key}]], with two brackets." if is_table else 'Write it like ["this"].'
        raise UsageError(f"{file}: {where}{problem}", hint) from None


def table_in(annotation: Any) -> type[BaseModel] | None:
    """The table type inside an annotation such as `tuple[Edit, ...]` or `Gpu | None`."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(table_in, typing.get_args(annotation))), None)


def _table_at(model: type[BaseModel], location: tuple[int | str, ...]) -> type[BaseModel]:
    for key in location:
        if isinstance(key, str) and key in model.model_fields:
            model = table_in(model.model_fields[key].annotation) or model
    return model
