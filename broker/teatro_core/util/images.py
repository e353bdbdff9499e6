"""Checks an image before it enters a history, where a bad one would make every later request fail."""

import struct

from teatro_core.messages.model import Image
from teatro_core.runtime.errors import UsageError

MAX_IMAGE_SIZE = 3_750_000  # 5 MB once base64-encoded, the lowest limit among the providers
MAX_SIDE_PIXELS = 8000
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
_SIGNATURES = {b"\x89PNG\r\n\x1a\n": "png", b"\xff\xd8\xff": "jpeg", b"GIF87a": "gif", b"GIF89a": "gif"}


def as_image(name: str, data: bytes) -> Image | None:
    """The image that `data` holds, judged by content and never by name. Raises `UsageError` if models refuse it."""
    kind = next((kind for signature, kind in _SIGNATURES.items() if data.startswith(signature)), None)
    if data[:4] == b"RIFF" and data[8:12] == b"WEBP":
        kind = "webp"
    if kind is None or (kind == "gif" and b"\0" not in data):  # text, too, can start with GIF89a
        return None
    if len(data) > MAX_IMAGE_SIZE:
        raise UsageError(f"{name} is an image of over {MAX_IMAGE_SIZE / 1e6} MB, which models refuse. Scale it down.")
    try:
        sides = _sides(kind, data)
    except struct.error:
        sides = None
    if not sides or not all(sides):
        raise UsageError(f"{name} is a damaged or incomplete {kind.upper()} image. Save it again.")
    if max(sides) > MAX_SIDE_PIXELS:
        raise UsageError(f"{name} is over {MAX_SIDE_PIXELS} pixels wide or high, which models refuse. Scale it down.")
    return Image(media_type=f"image/{kind}", data=data)


def _sides(kind: str, data: bytes) -> tuple[int, ...] | None:
    """The two sides in pixels, or None if the file is cut short. Pixel data is not decoded."""
    if kind == "png":
        return struct.unpack_from(">II", data, 16) if data[12:16] == b"IHDR" and b"IEND\xaeB`\x82" in data else None
    if kind == "gif":
        return struct.unpack_from("<HH", data, 6) if b"\0;" in data[-1024:] else None
    return _jpeg_sides(data) if kind == "jpeg" else _webp_sides(data)


def _jpeg_sides(data: bytes) -> tuple[int, ...] | None:
    at = 2
    while True:
        lead, marker, length = struct.unpack_from(">BBH", data, at)
        if lead != 0xFF:
            return None
        if 0xC0 <= marker <= 0xCF and marker not in (0xC4, 0xC8, 0xCC):  # the start of a frame
            return struct.unpack_from(">HH", data, at + 5) if data.find(b"\xff\xd9", at) > 0 else None
        at += 1 if marker == 0xFF else 2 + length


def _webp_sides(data: bytes) -> tuple[int, ...] | None:
    if struct.unpack_from("<I", data, 4)[0] + 8 > len(data):
        return None
    if data[12:16] == b"VP8 ":
        return tuple(side & 0x3FFF for side in struct.unpack_from("<HH", data, 26))
    if data[12:16] == b"VP8L":
        (bits,) = struct.unpack_from("<I", data, 21)
        return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    if data[12:16] == b"VP8X":
        return tuple(int.from_bytes(side, "little") + 1 for side in struct.unpack_from("3s3s", data, 24))
    return None
