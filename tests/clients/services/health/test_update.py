import os
import threading
import time

import pytest

from teatro.services.health import update
from teatro_core.runtime.home import Home
from tests.support.stage import PATIENCE, eventually, processes_with


def test_nothing_happens_until_an_address_is_set(tmp_path):
    assert update.update_notice(Home(str(tmp_path)), None, {}) is None and not os.listdir(tmp_path)


@pytest.mark.parametrize(
    ("release", "is_news"),
    [
        ({"info": {"version": "99.1"}}, True),
        ({"tag_name": "v99.1"}, True),
        ({"version": update.VERSION}, False),
        ({"version": "99.1\x1b[2J"}, False),
    ],
)
def test_a_newer_release_is_told_once_a_day(tmp_path, json_site, monkeypatch, release, is_news):
    server, home = json_site({"/": release}), Home(str(tmp_path))

    def notice():
        line = update.update_notice(home, server.url, {})
        eventually(lambda: not processes_with(home.path))
        return line

    assert notice() is None
    assert ("Teatro 99.1 is out" in (notice() or "")) == is_news
    assert notice() is None and len(server.seen) == 1
    tomorrow = time.time() + update.DAY
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    assert notice() is None and len(server.seen) == 2


def test_the_caller_does_not_wait_for_the_answer(tmp_path, json_site):
    returned, home = threading.Event(), Home(str(tmp_path))
    server = json_site({"/": lambda request: returned.wait(PATIENCE) and request.answer(200, b'{"version": "99"}')})
    assert update.update_notice(home, server.url, {}) is None
    returned.set()
    assert "Teatro 99 " in eventually(lambda: update.update_notice(home, server.url, {}))
