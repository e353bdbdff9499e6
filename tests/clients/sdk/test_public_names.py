"""What `import teatro` offers is whole, and documented."""

import dataclasses
import inspect
import sys
import typing

import msgspec
import pytest

import teatro

CLASSES = (teatro.Client, teatro.AsyncClient, teatro.Session, teatro.AsyncSession)
EXPORTED = {name: getattr(teatro, name) for name in teatro.__all__}


def public_functions():
    yield "run", teatro.run
    for owner in CLASSES:
        for name, member in inspect.getmembers(owner):
            if not name.startswith("_"):
                yield f"{owner.__name__}.{name}", member.fget if isinstance(member, property) else member


def own_types(hint, found):
    """Adds each of Teatro's classes that a value of this type can hold. `teatro.events` has those of the events."""
    if isinstance(hint, type) and hint.__module__ == teatro.events.__name__:
        return
    if isinstance(hint, type) and hint.__module__.startswith("teatro") and hint not in found:
        found.add(hint)
        if issubclass(hint, msgspec.Struct | tuple) or dataclasses.is_dataclass(hint):
            for part in typing.get_type_hints(hint).values():
                own_types(part, found)
    for part in typing.get_args(hint):
        own_types(part, found)


def test_each_public_method_has_a_docstring():
    assert [name for name, function in public_functions() if not inspect.getdoc(function)] == []


def test_each_type_that_is_returned_is_exported():
    found = set()
    for name, function in public_functions():
        if name.endswith(".follower"):  # It is the drivers' own wiring.
            continue
        hint = inspect.unwrap(function).__annotations__["return"]
        names = vars(sys.modules[function.__module__]) | EXPORTED
        own_types(eval(hint, names) if isinstance(hint, str) else hint, found)
    assert {teatro.Result, teatro.TotalUsage, teatro.PathAction} <= found
    assert sorted(f"{kind.__module__}.{kind.__name__}" for kind in found if kind not in EXPORTED.values()) == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"pr": True, "dry_run": True}, "`pr` waits for a task that commits. Leave out `detach`, `dry_run` and"),
        ({"max_turns": 0}, "`max_turns` must be"),
        ({"session": "a", "rejoin": True}, "`session` and `rejoin=True` each choose the session."),
        ({"lean": True, "skills": ["a"]}, "`lean` leaves skills out. Give only one of it and `skills`."),
        ({"on": " "}, "`on` needs a label, or * for any worker. `teatro workers` lists them."),
    ],
)
def test_an_error_names_the_argument_and_not_its_flag(stage, arguments, message):
    with stage.client() as client, pytest.raises(teatro.UsageError) as raised:
        client.run("say hi", **arguments)
    assert str(raised.value).startswith(message)
