"""Checks a model's answer against a JSON Schema. Only a task that has one loads this module."""

import re
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

import jsonschema_rs
import msgspec

from teatro_core.runtime.errors import UsageError

MAX_DEPTH = 64
MAX_FAULTS = 10
MAX_FAULT_LENGTH = 300
FENCED = re.compile(r"```[a-zA-Z]*\r?\n(.*)\n[ \t]*```", re.DOTALL)


class Checked(NamedTuple):
    """`text` is the answer's JSON if it fits. Otherwise there are `faults`."""

    text: str = ""
    faults: tuple[str, ...] = ()


@lru_cache(maxsize=8)
def validator_of(schema: str) -> jsonschema_rs.Validator:
    """Raises `UsageError` for a wrong schema, and for a `$ref` to another file or an address, which is never read."""
    try:
        return jsonschema_rs.validator_for(_decode(schema), validate_formats=True, offline=True)
    except jsonschema_rs.ValidationError as error:
        if isinstance(error.kind, jsonschema_rs.ValidationErrorKind.Referencing):
            way_out = "A $ref can only point into the schema itself, such as to #/$defs/name."
            raise UsageError(f"The output schema cannot be resolved: {_described(error)}. {way_out}") from None
        raise UsageError(f"The output schema is not valid JSON Schema: {_described(error)}.") from None
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise UsageError(f"The output schema cannot be used: {error}.") from None


@lru_cache(maxsize=8)  # The loop asks again at each step of a task's end.
def check(schema: str, answer: str) -> Checked:
    """Models often put JSON in a code fence, which is dropped. Any other text around it is a fault."""
    text = answer.removeprefix("\ufeff").strip()
    if fenced := FENCED.fullmatch(text):
        text = fenced[1].strip()
    try:
        errors = validator_of(schema).iter_errors(_decode(text))
        faults = tuple(map(_described, islice(errors, MAX_FAULTS)))
    except ValueError as error:
        faults = (f"it is not one JSON value ({error})",)
    return Checked(faults=faults) if faults else Checked(text)


def _decode(text: str) -> Any:
    """The validator recurses in native code, where too deep a value would end the process."""
    too_deep = ValueError(f"it nests more than {MAX_DEPTH} levels deep")
    try:
        value = msgspec.json.decode(text)
    except RecursionError:
        raise too_deep from None
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        lists = [item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list)]
        if not lists:
            return value
        level = [inner for items in lists for inner in items]
    raise too_deep


def _described(error: jsonschema_rs.ValidationError) -> str:
    """A message quotes the value first and says what is wrong last, so a long one loses its middle."""
    message, half = error.message, MAX_FAULT_LENGTH // 2
    if len(message) > MAX_FAULT_LENGTH:
        message = f"{message[:half]}…{message[-half:]}"
    place = "".join(f"/{part}" for part in error.instance_path)[:MAX_FAULT_LENGTH]
    return f"at {place}, {message}" if place else message
