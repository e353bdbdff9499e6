"""Converts plain flag values with msgspec.

Typer does it with pydantic, whose import takes several times as long as a short task, and 12 MB. Typer still parses the
line, and still gets every value that is not plainly valid, so the messages are its own. It has no hook for this, which
is why its version is pinned.
"""

import contextlib
from typing import Any, Literal, get_args, get_origin

import msgspec
import typer.core
from typer._coercion import build_runtime_param


class _Converter:
    def __init__(self, descriptor: Any) -> None:
        self._descriptor = descriptor

    def coerce(self, value: Any, param: Any, ctx: Any) -> Any:
        descriptor = self._descriptor
        if value is None:
            return None
        if _is_plain(descriptor.annotation) and not descriptor.is_path and descriptor.parameter_info.parser is None:
            with contextlib.suppress(msgspec.ValidationError, UnicodeError):
                converted = msgspec.convert(value, descriptor.annotation, strict=False)
                if (param.min is None or converted >= param.min) and (param.max is None or converted <= param.max):
                    return converted
        return build_runtime_param(descriptor).coerce(value, param, ctx)


def convert_plainly() -> None:
    typer.core.build_runtime_param = _Converter  # type: ignore[attr-defined, assignment]


def _is_plain(annotation: Any) -> bool:
    if get_origin(annotation) is list:
        return get_args(annotation) == (str,)
    return annotation in (str, int, float, bool) or get_origin(annotation) is Literal
