"""Turns an operation into a method that blocks on a blocking object, and is a coroutine on an asyncio one."""

import functools
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, cast, overload

from teatro import calling_process
from teatro.sdk.argument_names import with_argument_names
from teatro.sdk.connection import Operation
from teatro_core.runtime.errors import UsageError

P = ParamSpec("P")
T = TypeVar("T")
Returned = TypeVar("Returned", covariant=True)


class Blocking:
    """Marks a class whose `complete` returns an operation's value."""


class Awaited:
    """Marks a class whose `complete` is a coroutine."""


class Method(Protocol[P, Returned]):
    """Tells a type checker what the method returns on each kind of object."""

    @overload
    def __get__(self, instance: Blocking, owner: type) -> Callable[P, Returned]: ...
    @overload
    def __get__(self, instance: Awaited, owner: type) -> Callable[P, Coroutine[Any, Any, Returned]]: ...


def method(operation: Callable[Concatenate[Any, P], Operation[T]]) -> Method[P, T]:
    @functools.wraps(operation)
    def call(self: Any, *arguments: Any, **keywords: Any) -> Any:
        def steps() -> Operation[T]:  # A coroutine must do nothing until it is awaited.
            try:
                return (yield from operation(self, *arguments, **keywords))
            except UsageError as error:
                if not calling_process.is_command:
                    error.args = (with_argument_names(str(error)),)
                raise

        return self.complete(steps())

    return cast(Method[P, T], call)


def at_once(value: T) -> Operation[T]:
    """Makes an operation of a value that needs no waiting."""
    yield from ()
    return value
