"""Puts a server's questions to the user, one field of its form at a time."""

import math
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import mcp_types as types

from teatro_lib.mcp.control_tools import DECLINE
from teatro_lib.secrets.placeholders import OPENING

Ask = Callable[[str, Sequence[str]], Awaitable[str | None]]
SKIP, DEFAULT, AGREE = "Leave it out", "Use the default", "Go on"
MAX_TRIES = 3
_BOUNDS = {"minimum": 1, "maximum": -1, "minLength": 1, "maxLength": -1, "minItems": 1, "maxItems": -1}


async def fill_in(server: str, request: types.ElicitRequestParams, ask: Ask) -> types.ElicitResult:
    heading = f"The MCP server {server} asks: {request.message}"
    schema: dict[str, Any] = {}
    if isinstance(request, types.ElicitRequestURLParams):
        heading += f"\nIf you trust it, open {request.url}"
    else:
        schema = request.requested_schema
    if not schema.get("properties"):
        answer = await ask(heading, (AGREE, DECLINE))
        if answer is None or answer.strip().lower() not in (AGREE.lower(), "yes", "y"):
            return types.ElicitResult(action="cancel" if answer is None else "decline")
    content = {}
    for name, field in schema.get("properties", {}).items():
        is_required, choices = name in schema.get("required", ()), _choices(field)
        way_out = [DEFAULT] if "default" in field else [] if is_required else [SKIP]
        question, complaint = f"{heading}\n{_label(name, field)}", ""
        for _ in range(MAX_TRIES):
            answer = await ask(question + complaint, (*choices, *way_out, DECLINE))
            if answer is None or (answer == DECLINE and answer not in choices):
                return types.ElicitResult(action="cancel" if answer is None else "decline")
            try:
                if not way_out or answer.strip() not in ("", *way_out):
                    content[name] = _value(answer.strip(), field, choices)
                elif "default" in field:
                    content[name] = field["default"]
                break
            except ValueError as error:
                complaint = f"\n{error}"
        else:
            return types.ElicitResult(action="cancel")
    return types.ElicitResult(action="accept", content=content if schema else None)


def _label(name: str, field: dict[str, Any]) -> str:
    hints = [field.get("description"), field.get("format")]
    if field.get("type") == "array":
        hints.append("Separate several with commas")
    if "default" in field:
        hints.append(f"The default is {field['default']}")
    return ". ".join(str(part).rstrip(".") for part in (field.get("title") or name, *hints) if part)


def _choices(field: dict[str, Any]) -> dict[str, Any]:
    """Maps each label that the user sees to its value."""
    if field.get("type") == "boolean":
        return {"Yes": True, "No": False}
    field = field.get("items") or field
    titled = {
        str(each.get("title") or each.get("const")): each.get("const")
        for each in field.get("oneOf") or field.get("anyOf") or ()
    }
    values = field.get("enum") or ()
    return titled or dict(zip(map(str, field.get("enumNames") or values), values, strict=False))


def _value(answer: str, field: dict[str, Any], choices: dict[str, Any]) -> Any:
    """Converts an answer to the field's type, or raises `ValueError` with a message for the user."""
    value: Any = answer
    if OPENING in answer:
        raise ValueError("That holds a secret, which a form never gets. Put it in the server's entry in mcp.json.")
    if field.get("type") == "array":
        words = [answer] if answer in choices else filter(None, map(str.strip, answer.split(",")))
        value = [_chosen(word, choices) if choices else word for word in words]
    elif choices:
        return _chosen(answer, choices)
    elif field.get("type") in ("integer", "number"):
        try:
            value = int(answer) if field["type"] == "integer" else float(answer)
        except ValueError:
            value = math.nan
        if isinstance(value, float) and not math.isfinite(value):
            raise ValueError(f"Give a {'whole ' if field['type'] == 'integer' else ''}number.")
    size = len(value) if isinstance(value, str | list) else value
    for bound, sign in _BOUNDS.items():
        if bound in field and sign * size < sign * field[bound]:
            raise ValueError(f"Its {bound} is {field[bound]}.")
    return value


def _chosen(word: str, choices: dict[str, Any]) -> Any:
    spellings = {str(name).lower(): value for title, value in choices.items() for name in (value, title)}
    if word in choices:
        return choices[word]
    if word.lower() not in spellings:
        raise ValueError(f"Choose from: {', '.join(choices)}.")
    return spellings[word.lower()]
