"""A plugin that cuts what each pytest process spends before, between and after its tests."""

import contextlib
import fcntl
import gc
import sys

import pytest

# The cache of rewritten test modules is how one worker spares the others that work.
sys.dont_write_bytecode = False
gc.disable()  # Loading makes next to no garbage.


@contextlib.contextmanager
def one_worker_at_a_time(path):
    """The first to come fills a cache, which the others then read."""
    with open(path, "rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    if not isinstance(collector, pytest.Module):
        return (yield)
    with one_worker_at_a_time(collector.path):
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems():
    """Here Hypothesis parses all loaded source for its constants."""
    with one_worker_at_a_time(__file__):
        return (yield)


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop():
    """The imported libraries hold many objects, which every full collection would walk again."""
    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()


@pytest.hookimpl(trylast=True)
def pytest_sessionfinish():
    """pytest and then Python collect several times on their way out."""
    gc.freeze()
