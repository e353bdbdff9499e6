"""Makes a tool of a typed Python function, which a program on the SDK or an installed package offers."""

import asyncio
import contextvars
import inspect
import os
import re
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar, cast, get_type_hints

import msgspec
from msgspec.structs import asdict, replace

from teatro_core.messages.tasks import TaskOptions
from teatro_core.messages.tools import Arguments, Output
from teatro_core.runtime.errors import UsageError
from teatro_lib.toolkit.spec import describe
from teatro_lib.toolkit.text import clip, text

MAX_RESULT_SIZE = 50_000
_NAME = re.compile(r"(?!.*__)[A-Za-z][A-Za-z0-9_]{0,63}")  # Two underscores in a row mark an MCP server's tool.
_READ_ONLY = "teatro_read_only"

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")


def read_only(function: F) -> F:
    """Declares that a tool changes nothing. It then runs unasked, in every mode, and beside other reads."""
    setattr(function, _READ_ONLY, True)
    return function


class ToolContext(msgspec.Struct, frozen=True, kw_only=True):
    """What a parameter of this type gets: the task's folder, its project, and its environment without provider keys."""

    folder: str
    project: str
    environment: Mapping[str, str]


class FunctionTool:
    """The function's docstring is the description, and its parameters are the schema. Raises `UsageError`."""

    def __init__(self, function: Callable[..., Any], name: str = "") -> None:
        self.name = name or getattr(function, "__name__", "")
        if not inspect.isroutine(function):
            raise UsageError(f"A tool must be a function or a method, and not a {type(function).__name__}.")
        if not _NAME.fullmatch(self.name):
            raise UsageError(
                f"{self.name!r} cannot name a tool. Start with a letter, and use up to 64 letters, digits and single "
                "underscores."
            )
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise UsageError(f"The tool {self.name} yields. Let it return its result.")
        self._function = function
        self._context_parameters: list[str] = []
        try:
            namespace = {"__doc__": inspect.getdoc(function) or self.name}
            made = msgspec.defstruct(self.name, self._fields(), bases=(Arguments,), kw_only=True, namespace=namespace)
            self.arguments = cast(type[Arguments], made)
            self.spec = describe(self.name, self.arguments, "read" if hasattr(function, _READ_ONLY) else "execute")
        except (NameError, TypeError, ValueError, RecursionError) as error:
            raise UsageError(
                f"The parameters of the tool {self.name} have no JSON schema: {str(error).rstrip('.')}. Use str, int, "
                "float, bool, Literal, Enum, list, dict, dataclasses or TypedDicts, which are defined at the top of a "
                "module and do not contain themselves."
            ) from None

    def _fields(self) -> list[Any]:
        hints = get_type_hints(self._function, include_extras=True)
        fields: list[Any] = []
        for name, parameter in inspect.signature(self._function).parameters.items():
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise UsageError(f"The tool {self.name} gets its arguments by name, so it cannot have `{parameter}`.")
            if name not in hints:
                raise UsageError(f"The parameter {name} of the tool {self.name} needs a type, as in `{name}: str`.")
            if hints[name] is ToolContext:
                self._context_parameters.append(name)
            elif parameter.default is parameter.empty:
                fields.append((name, hints[name]))
            else:
                fields.append((name, hints[name], _default(parameter.default)))
        return fields

    async def call(self, arguments: Arguments, options: TaskOptions, environment: Mapping[bytes, bytes]) -> Output:
        """A plain function runs on a thread of its own, and a coroutine on this loop. What it raises is the result."""
        variables = {os.fsdecode(name): os.fsdecode(value) for name, value in environment.items()}
        context = ToolContext(folder=options.folder, project=options.project, environment=variables)
        limit = min([MAX_RESULT_SIZE, *(model.context_window for model in options.models[:1])])
        run = partial(self._function, **asdict(arguments), **dict.fromkeys(self._context_parameters, context))
        try:
            value = run() if inspect.iscoroutinefunction(run) else await in_thread(run)
            return _output(await value if inspect.isawaitable(value) else value, limit)
        except BaseException as error:  # Even `sys.exit` in a tool must give its call a result.
            task = asyncio.current_task()
            if isinstance(error, KeyboardInterrupt | GeneratorExit) or (task and task.cancelling()):
                raise
            return replace(_output(f"{type(error).__name__}: {error}", limit), error=True)


async def in_thread(function: Callable[[], T]) -> T:
    """Does what `asyncio.to_thread` does, but a function that never returns does not keep its process from ending."""
    outcome: Future[T] = Future()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(function())
            except StopIteration:  # An asyncio future refuses this one, and would never resolve.
                outcome.set_exception(RuntimeError("The function raised StopIteration."))
            except BaseException as error:
                outcome.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return await asyncio.wrap_future(outcome)


def _default(value: object) -> object:
    """The model is shown only a plain default. Any other may be mutable, or no JSON."""
    return value if isinstance(value, str | int | float | None) else msgspec.field(default_factory=lambda: value)


def _output(value: object, limit: int) -> Output:
    if value is None or (isinstance(value, str) and not value):
        value = "The tool returned nothing."
    data = value.encode(errors="replace") if isinstance(value, str) else _as_json(value)
    if len(data) <= limit:
        return Output(text=text(clip(data, 0, len(data))))
    return Output(text=text(clip(data, 0, limit), f"\n[{len(data) - limit:,} more bytes were cut. Ask for less.]"))


def _as_json(value: object) -> bytes:
    try:
        return msgspec.json.encode(value, enc_hook=str)
    except (TypeError, ValueError, RecursionError):  # The function has run, so the model must not hear that it failed.
        return str(value).encode(errors="replace")
