import contextlib
from collections import deque

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from teatro.remote.channel import MAX_BACKLOG_SIZE, PIECE, WINDOW, Channel
from teatro.remote.transports import GREETING, Frames
from teatro_core.messages.relay import InputTaken, Progress, Relayed, Segment, StreamData
from teatro_core.runtime.errors import TeatroError
from tests.support.fuzzing import damaged_bytes, pieces, quick, splits

MOVES = st.tuples(st.sampled_from(["put", "beat", "deliver", "lose"]), st.integers(0, 1), st.integers(1, 90))


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(MOVES, max_size=40))
def test_every_item_arrives_once_and_in_order_whatever_is_lost(moves):
    ends, wires, sent, got = (Channel(), Channel()), (deque(), deque()), ([], []), ([], [])

    def play(move, side, count):
        if move == "beat":
            ends[side].beat()
        for _ in range(count if move == "put" else 0):
            sent[side].append(InputTaken(len(sent[side])))
            ends[side].put(sent[side][-1])
        wires[side].extend(ends[side].outgoing())
        for _ in range(min(count, len(wires[side])) if move in ("deliver", "lose") else 0):
            message = wires[side].popleft()
            if move == "deliver" and (item := ends[1 - side].take(message)):
                got[side].append(item)

    for move in moves:
        play(*move)
    for side in (0, 1):
        play("beat", side, 0)
    for turn in range(150):
        play("deliver", turn % 2, 10**6)
    assert got == sent
    assert [(end.acknowledged, end.outgoing()) for end in ends] == [(len(items), []) for items in sent]


def test_what_is_unacknowledged_is_bounded():
    channel = Channel()
    while not channel.is_full:
        channel.put(StreamData(stream="stdout", data=bytes(PIECE)))
    assert channel.queued <= MAX_BACKLOG_SIZE // PIECE
    assert (len(channel.outgoing()), channel.outgoing()) == (WINDOW, [])


@settings(derandomize=True, deadline=None)
@given(st.text(), st.lists(st.binary()), st.integers(1, 50))
def test_frames_survive_a_login_banner_and_any_splitting(banner, contents, size):
    messages = [
        Segment(number=number, item=StreamData(stream="stdout", data=data)) for number, data in enumerate(contents)
    ]
    stream, frames = banner.encode() + GREETING + b"".join(map(Frames.pack, messages)), Frames(Relayed)
    assert [m for piece in pieces(stream, [size]) for m in frames.feed(piece)] == messages


FRAMED = b"".join(
    map(
        Frames.pack,
        [
            Segment(number=0, item=StreamData(stream="stdout", data=b"data")),
            Progress(received=1, sent=1, again=True),
            Segment(number=1, item=InputTaken(3)),
        ],
    )
)


@quick(100)
@given(damaged_bytes(FRAMED), splits())
def test_damaged_frames_give_messages_that_a_channel_takes_or_a_clear_error(stream, sizes):
    frames, channel = Frames(Relayed), Channel()
    channel.put(InputTaken(0))
    with contextlib.suppress(TeatroError):
        for piece in pieces(GREETING + stream, sizes):
            for message in frames.feed(piece):
                channel.take(message)
                assert len(channel.outgoing()) <= 2 and channel.queued == 1


def test_what_a_login_script_prints_late_is_refused_and_not_awaited_as_a_huge_frame():
    with pytest.raises(TeatroError, match="login script"):
        Frames(Relayed).feed(GREETING + b"Welcome")
