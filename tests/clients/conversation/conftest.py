import asyncio
import inspect
import os
import threading
from unittest import mock

import pytest


@pytest.fixture
def in_stage(stage):
    """A conversation takes the environment of its own process."""
    with mock.patch.dict(os.environ, stage.env, clear=True):
        yield stage


@pytest.fixture
def gate():
    gate = threading.Event()
    yield gate
    gate.set()


def pytest_pyfunc_call(pyfuncitem):
    if not inspect.iscoroutinefunction(test := pyfuncitem.obj):
        return None
    asyncio.run(test(**{name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters}))
    return True
