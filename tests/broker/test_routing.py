"""What a peer on another machine may reach, and what the redactor hears of workers."""

import contextlib
import urllib.request

import msgspec
import pytest

from teatro_core.messages import broker as m
from teatro_core.transport.curve import RemoteLink
from teatro_core.transport.keys import metrics_token, peer_name, public_key
from teatro_core.transport.link import decode_envelope, seal
from tests.support.bare_broker import ACTORS, ANYONE, BareBroker, Note
from tests.support.peers import expect


@pytest.fixture
def broker(tmp_path):
    with contextlib.closing(BareBroker(tmp_path)) as broker:
        yield broker


def connect(broker, credentials, **details):
    broker.links.append(link := RemoteLink(credentials, ANYONE, **details))
    expect(link, m.Ready)
    return link


def next_note(link):
    while link.wait(30)[0]:
        if (received := link.receive()) and isinstance(received[1], Note):
            return received[0], received[1].text
    raise AssertionError("no note came")


def say_hello(link, **changes):
    hello = msgspec.structs.replace(msgspec.msgpack.decode(decode_envelope(link._hello).body, type=m.Hello), **changes)
    link.send_frame(seal(("broker",), hello))
    return expect(link, m.Ready | m.Refused)


def test_a_worker_and_the_redactor_reach_only_each_other(broker):
    pool = broker.credentials("worker")
    worker, other = connect(broker, pool), connect(broker, pool)
    kernel, redactor = broker.actors["kernel"], broker.actors["redactor"]
    bystanders = [kernel, broker.actors["gateway"], broker.actors["executor"], broker.client, other]
    for link in bystanders:
        worker.send(link.name, Note("forbidden"))
    worker.send("redactor", Note("result"))
    assert next_note(redactor) == (worker.name, "result")
    for link in (kernel, broker.client):
        link.send(worker.name, Note("forbidden"))
        link.send("redactor", Note("sent"))
        assert next_note(redactor) == (link.name, "sent")
    for link in (*bystanders, worker):
        redactor.send(link.name, Note("first"))
        assert next_note(link) == ("redactor", "first")


def test_a_remote_command_reaches_only_its_own_relay(broker):
    key = broker.credentials("client")
    remote, other = connect(broker, key), connect(broker, key)
    relay = broker.local("relay", remote.name.replace("remote", "relay"))
    expect(relay, m.Ready)
    for name in (relay.name, "redactor", other.name.replace("remote", "relay")):
        other.send(name, Note("forbidden"))
    expect(other, m.Left)
    remote.send(relay.name, Note("own"))
    assert next_note(relay) == (remote.name, "own")
    broker.client.send("redactor", Note("first"))
    assert next_note(broker.actors["redactor"]) == (broker.client.name, "first")


def test_a_remote_peer_takes_no_other_role_or_name_even_with_the_local_tokens(broker):
    pool = broker.credentials("worker")
    worker, other = connect(broker, pool), connect(broker, pool)
    for role in (*ACTORS, "client", "relay", "remote"):
        token = broker.actor_token if role in ACTORS else broker.token
        for name in (role, peer_name(role, public_key(pool.secret).hex(), token)):
            assert "no other role" in say_hello(worker, role=role, name=name, token=token).reason
    assert "no other role or name" in say_hello(worker, name=other.name).reason
    assert "another version" in say_hello(worker, protocol=m.PROTOCOL_VERSION + 1).reason
    worker.send_frame(b"\xc1 not a message")
    assert isinstance(say_hello(worker), m.Ready)


def test_the_redactor_follows_the_pool_and_no_actor_is_disturbed(broker):
    kernel, redactor = broker.actors["kernel"], broker.actors["redactor"]
    assert expect(redactor, m.Workers) == m.Workers(workers=(), complete=False)
    worker = connect(broker, broker.credentials("worker"), labels=["gpu"], capacity=2)
    (first,) = expect(redactor, m.Workers, lambda report: report.workers).workers
    assert (first.name, first.labels, first.capacity) == (worker.name, ("gpu",), 2)
    redactor.send("kernel", Note("after"))
    assert expect(kernel, Note | m.Ready) == Note("after")

    say_hello(worker)
    assert expect(redactor, m.Workers).workers[0].admitted > first.admitted
    broker.links.pop().close()
    expect(redactor, m.Workers, lambda report: not report.workers)


def test_a_pulse_file_shows_that_the_broker_is_heard(broker, tmp_path, monkeypatch):
    monkeypatch.setenv("TEATRO_PULSE_FILE", str(tmp_path / "pulse"))
    worker = connect(broker, broker.credentials("worker"))
    assert worker.wait(30)[0] and worker.receive() is None
    assert (tmp_path / "pulse").exists()


def test_only_the_redactors_load_is_reported(broker):
    redactor, worker = broker.actors["redactor"], connect(broker, broker.credentials("worker"))
    redactor.send("broker", load := m.Load(queued=7, running={worker.name: 2}))
    redactor.send(worker.name, Note("loaded"))
    next_note(worker)
    worker.send("broker", m.Load(queued=99))
    say_hello(worker)
    broker.client.send("broker", m.Load(queued=99))
    broker.client.send("broker", m.ListWorkers())
    assert expect(broker.client, m.WorkerList).load == load
    fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
    url, bearer = broker.reload().metrics.replace("tcp", "http"), f"Bearer {metrics_token(broker.home)}"
    lines = (
        fetch(urllib.request.Request(url + "/metrics", headers={"Authorization": bearer})).read().decode().splitlines()
    )
    assert {"teatro_queue_depth 7", "teatro_calls_running 2"} <= set(lines)
