"""Reads the shape that a task's answer must have: a JSON Schema, or a Python type."""

import os
from collections.abc import Mapping
from typing import Any

import msgspec

from teatro_core.runtime.errors import NotFoundError, UsageError

MAX_SCHEMA_SIZE = 100_000
TOO_LARGE = f"The output schema is past the limit of {MAX_SCHEMA_SIZE:,} bytes. Ask for less in one task."


def read_schema(path: str, folder: str | None) -> Mapping[str, Any]:
    if path.lstrip().startswith("{"):
        raise UsageError("--output-schema names a file. Save the schema in one, and give its path.")
    try:
        with open(os.path.join(os.path.expanduser(folder or ""), os.path.expanduser(path)), "rb") as file:
            data = file.read(MAX_SCHEMA_SIZE + 1)
    except FileNotFoundError:
        raise NotFoundError(f"Cannot read the output schema {path}: there is no such file.") from None
    except OSError as error:
        raise UsageError(f"Cannot read the output schema {path}: {error.strerror}.") from None
    if len(data) > MAX_SCHEMA_SIZE:
        raise UsageError(TOO_LARGE)
    try:
        return msgspec.json.decode(data.decode("utf-8-sig"), type=dict[str, Any])
    except (ValueError, RecursionError) as error:
        raise UsageError(f"The output schema {path} must be one JSON object, in UTF-8: {error}.") from None


def schema_text(shape: Any) -> str:
    """Returns the checked schema as JSON."""
    from teatro_lib.json_schema import validator_of

    try:
        data = msgspec.json.encode(_schema_of(shape))
    except (TypeError, NameError, ValueError, RecursionError) as error:
        raise UsageError(f"output_schema must be a JSON Schema in a dict, or a type that has one: {error}") from None
    if len(data) > MAX_SCHEMA_SIZE:
        raise UsageError(TOO_LARGE)
    validator_of(data.decode())
    return data.decode()


def parse_answer(text: str, shape: Any) -> Any:
    """Raises `ValueError` if a type refuses what its schema allows."""
    if shape is None or isinstance(shape, Mapping):
        return msgspec.json.decode(text)
    if _is_pydantic(shape):
        return shape.model_validate_json(text)
    return msgspec.json.decode(text, type=shape)


def _schema_of(shape: Any) -> Mapping[str, Any]:
    if isinstance(shape, Mapping):
        return dict(shape)
    if isinstance(shape, str):  # msgspec would take it for a type's name.
        raise TypeError("it is a string")
    return shape.model_json_schema() if _is_pydantic(shape) else msgspec.json.schema(shape)


def _is_pydantic(shape: Any) -> bool:
    return hasattr(shape, "model_json_schema")
