"""Who gets in over TCP, through the real commands and a real broker."""

import os
import signal
import socket
import stat
import urllib.error
import urllib.request

import psutil
import pytest
from msgspec.structs import replace

from teatro_core.messages.broker import Ready, Refused
from teatro_core.runtime.errors import UsageError
from teatro_core.runtime.home import Home
from teatro_core.transport.curve import Credentials, RemoteLink, UnreachableError, enrol
from teatro_core.transport.link import decoders
from tests.support.model import ModelServer
from tests.support.peers import expect, invite, join, workers_of
from tests.support.stage import Stage, eventually


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("host").resolve(), ModelServer()
    stage = Stage(folder / "user", folder / "project", model)
    stage.status = stage.json("broker", "listen", "tcp://127.0.0.1:0", "--metrics", "0", "--lease", "2")
    yield stage
    stage.stop()
    model.close()


@pytest.fixture
def links():
    opened = []
    yield lambda link: opened.append(link) or link
    for link in opened:
        link.close()


def ports(pid):
    return [c.laddr.port for c in psutil.Process(pid).net_connections("tcp") if c.status == "LISTEN"]


def test_a_ticket_admits_one_machine(host, tmp_path, links):
    ticket = invite(host, "worker", "--name", "builder")
    worker = links(join(tmp_path / "first", ticket, labels=["gpu"], capacity=3))
    assert [(w.labels, w.capacity) for w in workers_of(host) if w.name == worker.name] == [(("gpu",), 3)]
    assert [(p["kind"], p["state"]) for p in host.json("peers", "list") if p["name"] == "builder"] == [
        ("peer", "connected")
    ]
    with pytest.raises(UsageError, match="has been used already"):
        enrol(Home(str(tmp_path / "second")), ticket)
    assert links(join(tmp_path / "first", ticket)).name != worker.name  # the same machine, started again
    assert {stat.S_IMODE(path.stat().st_mode) for path in (host.home / "peers").iterdir()} == {0o600}


def test_an_unknown_key_is_refused_and_another_broker_is_not_trusted(host, tmp_path, links):
    ticket = invite(host, "worker")
    stranger = links(RemoteLink(Credentials(ticket.address, ticket.broker, "worker", os.urandom(32)), decoders({})))
    assert "does not know this machine's key" in expect(stranger, Refused).reason
    with pytest.raises(UnreachableError, match="expected key"):
        enrol(Home(str(tmp_path)), replace(ticket, broker=os.urandom(32)), patience=0.3)


def test_a_ticket_is_good_only_for_enrolling_in_its_role(host, tmp_path, links):
    ticket = invite(host, "worker")
    unenrolled = RemoteLink(Credentials(ticket.address, ticket.broker, "worker", ticket.secret), decoders({}))
    assert isinstance(expect(links(unenrolled), Ready | Refused), Refused)
    as_client = RemoteLink(enrol(Home(str(tmp_path)), replace(ticket, role="client")), decoders({}))
    assert "invited as a worker" in expect(links(as_client), Ready | Refused).reason


def test_no_ticket_names_port_0(host):
    assert "port 0" in host.run("invite", "worker", "--address", "127.0.0.1:0", expect=3).stderr


def test_a_ticket_expires(host, tmp_path):
    ticket = invite(host, "worker", "--expires", "1s", "--name", "brief")
    eventually(lambda: not any(p["name"] == "brief" and p["state"] == "open" for p in host.json("peers", "list")))
    with pytest.raises(UsageError, match="has expired"):
        enrol(Home(str(tmp_path)), ticket)


def test_revoking_cuts_off_one_worker_or_its_whole_pool(host, tmp_path, links):
    ticket = invite(host, "worker", "--pool", "--name", "farm")
    first = links(join(tmp_path / "first", ticket))
    (member,) = [peer["id"] for peer in host.json("peers", "list") if peer["pool"]]
    host.run("peers", "revoke", member)
    assert "was revoked" in expect(first, Refused).reason
    with pytest.raises(UsageError, match="was revoked"):
        enrol(Home(str(tmp_path / "first")), ticket)

    second = links(join(tmp_path / "second", ticket))
    host.run("peers", "revoke", "Farm")
    assert "was revoked" in expect(second, Refused).reason
    assert not {first.name, second.name} & {worker.name for worker in workers_of(host)}
    with pytest.raises(UsageError, match="revoked"):
        enrol(Home(str(tmp_path / "third")), ticket)
    assert "teatro peers list" in host.run("peers", "revoke", "nobody", expect=4).stderr


def test_a_silent_worker_is_dropped_and_returns_under_its_name(host, tmp_path, links):
    worker = links(join(tmp_path, invite(host, "worker")))
    eventually(lambda: worker.name not in [w.name for w in workers_of(host)], "the lease to end")
    expect(worker, Ready)
    assert worker.name in [w.name for w in workers_of(host)]


def test_metrics_and_health_are_served_but_neither_without_a_token_nor_to_web_pages(host, tmp_path, links):
    eventually(lambda: not workers_of(host))
    links(join(tmp_path, invite(host, "worker"), capacity=5))
    url, fetch = host.status["metrics"], urllib.request.build_opener(urllib.request.ProxyHandler({})).open
    assert url.startswith("http://127.0.0.1:")
    bearer = {"Authorization": "Bearer " + host.run("broker", "token").stdout.strip()}
    lines = fetch(urllib.request.Request(url, headers=bearer)).read().decode().splitlines()
    assert {"teatro_workers 1", "teatro_worker_capacity 5", "teatro_queue_depth 0"} <= set(lines)
    assert fetch(url.replace("metrics", "healthz")).read() == b"ok\n"
    (host.home / "peers/metrics-token").unlink()
    pages = ({"Origin": "https://example.com"}, {"Host": "example.com"})
    for headers, status in (({}, "401"), (bearer, "401"), *((page, "403") for page in pages)):
        with pytest.raises(urllib.error.HTTPError, match=status):
            fetch(urllib.request.Request(url, headers=headers))


def test_listening_is_off_until_asked_for_and_outlives_restarts(own_stage, tmp_path, links):
    stage = own_stage
    broker = stage.pids()["broker"]
    assert ports(broker) == []
    assert "teatro broker listen" in stage.run("invite", "client", expect=3).stderr
    address = stage.json("broker", "listen", "127.0.0.1:0")["address"]
    worker = links(join(tmp_path / "worker", invite(stage, "worker")))

    os.kill(broker, signal.SIGKILL)
    expect(worker, Ready)
    stage.run("daemon", "stop", "--all")
    assert stage.json("broker", "status")["address"] == address
    expect(worker, Ready)

    with socket.create_server(("127.0.0.1", 0)) as taken:
        refused = stage.run("broker", "listen", f"tcp://127.0.0.1:{taken.getsockname()[1]}", expect=3)
    assert "Address already in use" in refused.stderr
    assert stage.json("broker", "status")["address"] == address

    stage.run("broker", "close")
    eventually(lambda: ports(stage.pids()["broker"]) == [])
    assert workers_of(stage) == ()
