"""Builds the few IPv4 packets with which a sandbox's connections are taken up or refused."""

import ctypes
import socket
import struct

from teatro_actors.executor.network.linux import Endpoint

SO_ATTACH_FILTER = 26
_OUR_TTL = 7  # It marks the packets that are sent here, so that they are not caught again.
_SYN, _RST, _ACK = 0x02, 0x04, 0x10


def catch_only_openings(raw: socket.socket, own_address: str) -> None:
    """Lets a raw socket receive only the first packet of each connection to another machine."""
    load_byte, load_word, load_past_header, measure_header, if_equal, give = 0x30, 0x20, 0x50, 0xB1, 0x15, 0x06
    program = [
        (load_byte, 0, 0, 16),  # the start of the destination
        (if_equal, 9, 0, 127),
        (load_word, 0, 0, 16),
        (if_equal, 7, 0, int.from_bytes(socket.inet_aton(own_address))),
        (load_byte, 0, 0, 8),
        (if_equal, 5, 0, _OUR_TTL),
        (measure_header, 0, 0, 0),
        (load_past_header, 0, 0, 13),  # the flags
        (0x54, 0, 0, _SYN | _ACK),  # a bitwise and
        (if_equal, 0, 1, _SYN),
        (give, 0, 0, 0xFFFF),
        (give, 0, 0, 0),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("=HBBI", *line) for line in program))
    raw.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER, struct.pack("HP", len(program), ctypes.addressof(code)))


def destination(opening: bytes) -> Endpoint:
    return socket.inet_ntoa(opening[16:20]), int.from_bytes(_segment(opening)[2:4])


def repeated(opening: bytes) -> bytes:
    """Returns the same packet, to be sent now that a socket listens. Its sender would wait a second to do so."""
    return _packet(opening[12:16], opening[16:20], _segment(opening))


def refusal(opening: bytes) -> bytes:
    source, target, sequence = struct.unpack_from("!HHI", _segment(opening))
    reset = struct.pack("!HHIIBB6x", target, source, 0, (sequence + 1) % 2**32, 5 << 4, _RST | _ACK)
    return _packet(opening[16:20], opening[12:16], reset)


def _segment(packet: bytes) -> bytes:
    return packet[(packet[0] & 15) * 4 :].ljust(20, b"\0")


def _packet(source: bytes, target: bytes, segment: bytes) -> bytes:
    """Linux fills in the length and the checksum of the IP header, but not TCP's checksum."""
    segment = segment[:16] + b"\0\0" + segment[18:]
    summed = (
        source + target + struct.pack("!HH", socket.IPPROTO_TCP, len(segment)) + segment + b"\0" * (len(segment) % 2)
    )
    checksum = -int.from_bytes(summed) % 0xFFFF
    header = struct.pack("!B7xBB2x", 0x45, _OUR_TTL, socket.IPPROTO_TCP) + source + target
    return header + segment[:16] + checksum.to_bytes(2) + segment[18:]
