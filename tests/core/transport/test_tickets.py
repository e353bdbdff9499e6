import base64
import contextlib
import os
import zlib

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from teatro_core.runtime.errors import UsageError
from teatro_core.transport.tickets import PREFIX, Ticket, parse_ticket, read_ticket, split_address
from tests.support.fuzzing import damaged_bytes, quick

TICKET = Ticket("tcp://desk.example:7411", bytes(range(32)), "worker", bytes(range(32, 64)), 2_000_000_000)
TEXT = TICKET.text()


@pytest.mark.parametrize("saved", [TEXT, f"\ufeff{TEXT}\r\n", f"\n\n  {TEXT[:70]}\r\n  {TEXT[70:]}\n\n"])
def test_a_ticket_file_is_read_as_people_save_it(tmp_path, saved):
    (tmp_path / "ticket").write_bytes(saved.encode())
    assert read_ticket(str(tmp_path / "ticket")) == TICKET


def test_a_ticket_leaves_the_environment_once_read(monkeypatch):
    monkeypatch.setenv("TEATRO_TICKET", TEXT + "\n")
    assert read_ticket(None) == TICKET
    assert "TEATRO_TICKET" not in os.environ
    with pytest.raises(UsageError, match="set TEATRO_TICKET"):
        read_ticket(None)


@settings(derandomize=True, deadline=None)
@given(st.integers(0, len(TEXT) - 2), st.text(max_size=3))
def test_a_damaged_ticket_is_never_read_as_another_or_quoted(at, instead):
    for damaged in (TEXT[:at] + instead + TEXT[at + 1 :], TEXT[: at + 1]):
        try:
            assert parse_ticket(damaged) == TICKET
        except UsageError as error:
            assert TEXT.removeprefix(PREFIX)[:12] not in str(error)


@quick(100)
@given(damaged_bytes(msgspec.msgpack.encode(TICKET)))
def test_a_ticket_with_a_right_checksum_and_any_content_is_whole_or_refused(data):
    with contextlib.suppress(UsageError):
        ticket = parse_ticket(PREFIX + base64.urlsafe_b64encode(data + zlib.crc32(data).to_bytes(4)).decode())
        assert parse_ticket(ticket.text()) == ticket and split_address(ticket.address)


@pytest.mark.parametrize(
    ("text", "parts"),
    [("TCP://Desk:1/", ("desk", 1)), ("[::1]:7411", ("::1", 7411)), ("tcp://*:7411", ("0.0.0.0", 7411))],
)
def test_addresses(text, parts):
    assert split_address(text) == parts


@pytest.mark.parametrize("text", ["desk", "7411", "http://desk:1", "ipc:///tmp/x", "desk:65536", "a;b:1", "::1:5"])
def test_what_is_no_address_is_refused(text):
    with pytest.raises(UsageError, match="tcp://HOST:PORT"):
        split_address(text)
