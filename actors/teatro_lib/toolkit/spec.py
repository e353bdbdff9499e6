"""A tool's schema and its argument checks, both derived from its Struct."""

from typing import Annotated, Any, TypeVar, get_args

import msgspec
from msgspec import Meta

from teatro_core.messages.model import ToolDefinition
from teatro_core.messages.tools import Arguments, Effect, ToolSpec, Trait

# These mark an argument for the policy gate.
PathArgument = Annotated[str, Meta(extra={"kind": "path"})]
CommandArgument = Annotated[str, Meta(extra={"kind": "command"})]
UrlArgument = Annotated[str, Meta(extra={"kind": "url"})]
UNLISTED = Meta(extra={"kind": "unlisted"})  # for Teatro's own calls: the model is not told of it
UnlistedFlag = Annotated[bool, UNLISTED]


class BadArgumentsError(Exception):
    """The model's arguments do not fit the tool; the message is for the model."""


A = TypeVar("A", bound=Arguments)


def describe(name: str, arguments: type[Arguments], effect: Effect, traits: tuple[Trait, ...] = ()) -> ToolSpec:
    (reference,), components = msgspec.json.schema_components([arguments], ref_template="{name}")
    parameters = _simplify(reference, components)
    description = " ".join(parameters.pop("description", "").split())
    fields = msgspec.structs.fields(arguments)
    paths, commands, urls, unlisted = (
        tuple(field.encode_name for field in fields if _is_marked(field.type, kind))
        for kind in ("path", "command", "url", "unlisted")
    )
    for key in unlisted:
        del parameters["properties"][key]
    return ToolSpec(
        definition=ToolDefinition(name=name, description=description, parameters=parameters),
        effect=effect,
        paths=paths,
        commands=commands,
        urls=urls,
        traits=traits,
        grammar=arguments.grammar,
    )


def parse_arguments(text: str, arguments: type[A]) -> A:
    """Check a call's JSON against its Struct. Numbers and booleans may come as strings, as small models send them."""
    try:
        return msgspec.json.decode(text, type=arguments, strict=False)
    except msgspec.ValidationError as error:
        form = _form_of(describe("", arguments, "none").definition.parameters) or "no arguments"
        raise BadArgumentsError(f"Invalid arguments: {error}. This tool takes: {form}.") from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadArgumentsError(f"The arguments are not valid JSON, so nothing ran: {error}.") from None


def _form_of(schema: dict[str, Any]) -> str:
    """Writes a schema in short, as in `path: string, edits: [{find?: string, replace: string}]`."""
    required, properties = schema.get("required", ()), schema.get("properties", {})
    return ", ".join(f"{name}{'' if name in required else '?'}: {_type_of(part)}" for name, part in properties.items())


def _type_of(schema: dict[str, Any]) -> str:
    if "enum" in schema:
        return "|".join(map(str, schema["enum"]))
    if "items" in schema:
        return f"[{_type_of(schema['items'])}]"
    return f"{{{_form_of(schema)}}}" if "properties" in schema else str(schema.get("type", "any"))


def _is_marked(annotation: object, kind: str) -> bool:
    if isinstance(annotation, Meta):
        return (annotation.extra or {}).get("kind") == kind
    return any(_is_marked(part, kind) for part in get_args(annotation))


def _simplify(schema: dict[str, Any], components: dict[str, Any]) -> dict[str, Any]:
    """Inline references and drop null branches, which some providers refuse, and what only costs tokens."""
    schema = dict(schema)
    if "$ref" in schema:
        schema = components[schema.pop("$ref")] | schema
    if "anyOf" in schema:
        branches = [_simplify(branch, components) for branch in schema.pop("anyOf") if branch != {"type": "null"}]
        schema = (branches[0] if len(branches) == 1 else {"anyOf": branches}) | schema
    if "items" in schema:
        schema["items"] = _simplify(schema["items"], components)
    if "properties" in schema:
        schema["properties"] = {name: _simplify(part, components) for name, part in schema["properties"].items()}
    if "enum" in schema:
        schema.setdefault("type", "integer" if all(type(value) is int for value in schema["enum"]) else "string")
    noise = {"title", "additionalProperties"} | {key for key in ("default", "required") if not schema.get(key)}
    return {key: value for key, value in schema.items() if key not in noise}
