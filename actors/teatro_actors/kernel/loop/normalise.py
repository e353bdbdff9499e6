"""Rewrites a model's call that has one clear meaning into the tool's own form.

This happens once, before the call is inspected, so the gate, hooks, approvals and the host all see the same call.
What is unclear stays as it is, and the tool's error then names the right form.
"""

from contextlib import suppress
from typing import Any

import msgspec

from teatro_actors.kernel.loop import shell_calls
from teatro_actors.kernel.loop.hosting import Place
from teatro_actors.kernel.loop.tool_catalogue import Catalogue
from teatro_actors.kernel.loop.tools import unwrap
from teatro_core.messages.hosts import CALLER
from teatro_core.messages.model import ToolCall
from teatro_lib import aliases

Json = dict[str, Any]
MAX_TIMEOUT = 3600  # A round number above this can only be milliseconds.


def normalised(call: ToolCall, catalogue: Catalogue, place: Place) -> ToolCall:
    """Returns the call itself if nothing changes. Raises `BadArgumentsError` for a patch that the shell cannot run."""
    try:
        given = _object(call.arguments)
        name, values = _named(call.name, given, catalogue)
        spec = catalogue.find(name, place.options)
        address = catalogue.address_of(name)
        if spec is None or address == "mcp" or address.startswith(CALLER):  # Only its author knows what its names mean.
            return call
        schema = spec.definition.parameters
        if values is None and "patch" in schema.get("required", ()) and call.arguments.lstrip().startswith("*** "):
            values = {"patch": call.arguments}
        if values is None:
            return call
        if not _is_plain(values, schema):
            values = _fitted(values, schema)
        if "shell" in spec.traits:
            name, values = shell_calls.rewritten(name, values, place)
        if name == call.name and values == given and call.arguments.lstrip().startswith("{"):
            return call
        own = ToolCall(id=call.id, name=name, arguments=msgspec.json.encode(values).decode())
    except RecursionError:
        return call
    inner = unwrap(own)
    return own if inner == own else normalised(inner, catalogue, place)


def _object(text: str) -> Json | None:
    """Some models encode their arguments twice."""
    value = _decoded(_decoded(text))
    return value if isinstance(value, dict) else None


def _decoded(value: Any) -> Any:
    if isinstance(value, str):
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(value)
    return value


def _named(name: str, values: Json | None, catalogue: Catalogue) -> tuple[str, Json | None]:
    if name in catalogue.specs:
        return name, values
    if name in aliases.EDITORS and values and isinstance(command := values.get("command"), str):
        return aliases.own_tool(command), {key: value for key, value in values.items() if key != "command"}
    name = name.removeprefix("functions.")
    same = (known for known in catalogue.specs if aliases.folded(known) == aliases.folded(name))
    return next(same, aliases.own_tool(name)), values


def _is_plain(values: Json, schema: Json) -> bool:
    """Most calls hold only text under the tool's own names, and are spared the rest."""
    properties = schema.get("properties", {})
    return all(name in values for name in schema.get("required", ())) and all(
        isinstance(value, str) and properties.get(key) == {"type": "string"} for key, value in values.items()
    )


def _fitted(value: Any, schema: Json) -> Any:
    match schema.get("type"), value:
        case "array", str() if isinstance(decoded := _decoded(value), list | dict):
            return _fitted(decoded, schema)
        case "array", list():
            return [_fitted(item, schema.get("items", {})) for item in value]
        case "array", str() | dict():
            return [_fitted(value, schema.get("items", {}))]
        case "object", _ if isinstance(decoded := _decoded(value), dict) and "properties" in schema:
            return _fitted_object(decoded, schema)
        case "string", str() if (own := aliases.VALUES.get(value)) in schema.get("enum", ()):
            return own
    return value


def _fitted_object(given: Json, schema: Json) -> Json:
    properties, required = schema["properties"], schema.get("required", ())
    values = {key: value for key, value in given.items() if value is not None or key in required}
    for key in [key for key in values if key not in properties]:
        for own in properties:
            is_free = values.get(own, values[key]) == values[key]  # Two values for one argument are an error.
            if is_free and aliases.is_among(key, f"{own} {aliases.ARGUMENTS.get(own, '')}"):
                values[own] = values.pop(key)
                break
    for convert in (_flat_edit, _line_numbers, _read_range, _search_options, _command_options, _untitled_plan):
        convert(values, properties)
    return {
        key: _fitted(value, properties.get(key, {}))
        for key, value in values.items()
        if key in properties or not _is_harmless(key, value)
    }


def _is_harmless(key: str, value: Any) -> bool:
    if value is False:
        return aliases.is_among(key, aliases.IGNORED_IF_FALSE)
    return value in ("", [], {}) or aliases.is_among(key, aliases.IGNORED)


def _key_for(values: Json, names: str) -> str:
    return next((key for key in values if aliases.is_among(key, names)), "")


def _number(values: Json, key: str) -> int | None:
    value = _decoded(values.get(key))
    return value if type(value) is int and value >= 0 else None


def _span(values: Json) -> tuple[int, int | None] | None:
    """Takes a first and a last line out of `values`, in any of their usual forms."""
    first, last = _key_for(values, "start_line line_start"), _key_for(values, "end_line line_end")
    if (start := _number(values, first)) is None or (last and (_number(values, last) or 0) < start):
        return None
    end = _number(values, last)
    values.pop(first)
    values.pop(last, None)
    return start, end


def _flat_edit(values: Json, properties: Json) -> None:
    """One edit may stand beside `path`, and each of several may repeat it."""
    if "edits" not in properties:
        return
    if "edits" not in values:
        edit = {key: values.pop(key) for key in list(values) if key != "path"}
        values |= {"edits": [edit]} if edit else {}
    if isinstance(edits := _decoded(values.get("edits")), list):
        values["edits"] = edits = [dict(edit) if isinstance(edit, dict) else edit for edit in edits]
        for edit in edits:
            key = _key_for(edit, f"path {aliases.ARGUMENTS['path']}") if isinstance(edit, dict) else ""
            if key and values.setdefault("path", edit[key]) == edit[key]:
                del edit[key]


def _line_numbers(values: Json, properties: Json) -> None:
    if "lines" not in properties:
        return
    if "lines" not in values and _key_for(values, "end_line line_end") and (span := _span(values)):
        values["lines"] = list(span)
    match values.get("lines"):
        case [int(first), int(last)]:
            values["lines"] = f"{first}-{last}"
        case [int(only)]:
            values["lines"] = str(only)
    for key in ("lines", "after", "before"):
        if type(values.get(key)) is int:
            values[key] = str(values[key])


def _read_range(values: Json, properties: Json) -> None:
    if not {"path", "offset", "limit"} <= properties.keys() or "offset" in values:
        return
    key = _key_for(values, "view_range line_range lines")
    match _decoded(values.get(key)):
        case [int(first), int(last)] if "limit" not in values:
            del values[key]
            values |= {"start_line": first} | ({} if last == -1 else {"end_line": last})
        case str(text) if "limit" not in values and text.count("-") == 1:
            del values[key]
            values["start_line"], values["end_line"] = text.split("-")
    if span := _span(values):
        values["offset"] = max(span[0], 1)
        if span[1] is not None:
            values["limit"] = span[1] - values["offset"] + 1


def _search_options(values: Json, properties: Json) -> None:
    if "files_only" not in properties:
        return
    modes: dict[str, Json] = {"content": {}, "files_with_matches": {"files_only": True}, "count": {"count": True}}
    if str(values.get("output_mode")) in modes:
        values |= modes[values.pop("output_mode")]
    if isinstance(values.get(key := _key_for(values, "case_sensitive")), bool):
        values["ignore_case"] = not values.pop(key)
    for key in [key for key in values if aliases.is_among(key, "a b c after_context before_context")]:
        if (count := _number(values, key)) is not None:
            values["context"] = max(count, _number(values, "context") or 0)
            del values[key]


def _command_options(values: Json, properties: Json) -> None:
    if "job" not in properties:
        return
    if values.get("job") and values.get("action") != "input" and not values.get("command"):
        values["command"] = ""
    seconds = _number(values, "timeout")
    if seconds is None and (milliseconds := _number(values, key := _key_for(values, "timeout_ms"))):
        values["timeout"] = milliseconds / 1000
        del values[key]
    elif seconds and seconds > MAX_TIMEOUT and seconds % 1000 == 0:
        values["timeout"] = seconds // 1000


def _untitled_plan(values: Json, properties: Json) -> None:
    if "phases" in values and "goal" in properties:
        values.setdefault("goal", "")
