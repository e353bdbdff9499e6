"""Checks an image, and scales it down, before it enters a history, where a bad one would fail every later request."""

import io
import struct

from teatro_core.messages.model import Image
from teatro_core.runtime.errors import UsageError

MAX_IMAGE_SIZE = 3_750_000  # 5 MB once base64-encoded, the lowest limit among the providers
MAX_SIDE_PIXELS = 8000
SCALED_SIDE_PIXELS = 2000  # Providers scale a larger image down to about this themselves.
MAX_SOURCE_SIZE = 50_000_000  # These two bound the memory that scaling takes.
MAX_SOURCE_PIXELS = 64_000_000
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
_SIGNATURES = {b"\x89PNG\r\n\x1a\n": "png", b"\xff\xd8\xff": "jpeg", b"GIF87a": "gif", b"GIF89a": "gif"}


def image_kind(data: bytes) -> str | None:
    """Judges by the start of the content, and never by a name."""
    kind = next((kind for signature, kind in _SIGNATURES.items() if data.startswith(signature)), None)
    if data[:4] == b"RIFF" and data[8:12] == b"WEBP":
        kind = "webp"
    return None if kind == "gif" and b"\0" not in data else kind  # text, too, can start with GIF89a


def as_image(name: str, data: bytes) -> Image | None:
    """Returns the image that `data` holds, at a size that models take. Raises `UsageError` if it cannot be sent."""
    kind = image_kind(data)
    if kind is None:
        return None
    if len(data) > MAX_SOURCE_SIZE:
        raise UsageError(f"{name} is an image of over {MAX_SOURCE_SIZE // 10**6} MB. Scale it down.")
    try:
        sides = _sides(kind, data)
    except struct.error:
        sides = None
    if not sides or not all(sides):
        raise _damaged(name, kind)
    if len(data) <= MAX_IMAGE_SIZE and max(sides) <= MAX_SIDE_PIXELS:
        return Image(media_type=f"image/{kind}", data=data)
    if sides[0] * sides[1] > MAX_SOURCE_PIXELS:
        raise UsageError(f"{name} is an image of over {MAX_SOURCE_PIXELS // 10**6} million pixels. Scale it down.")
    try:
        return _scaled(kind, data)
    except Exception:  # A damaged file makes the library raise errors of every kind.
        raise _damaged(name, kind) from None


def _damaged(name: str, kind: str) -> UsageError:
    return UsageError(f"{name} is a damaged or incomplete {kind.upper()} image. Save it again.")


def _scaled(kind: str, data: bytes) -> Image:
    """PNG keeps small text sharp, so JPEG is only for photos and for what would still be too large."""
    from PIL import Image as Pillow
    from PIL import ImageOps

    with Pillow.open(io.BytesIO(data), formats=[kind.upper()]) as source:
        source.draft("RGB", (SCALED_SIDE_PIXELS, SCALED_SIDE_PIXELS))
        ImageOps.exif_transpose(source, in_place=True)
        grey = source.point(lambda level: level / 256) if source.mode.startswith("I") else source  # from 16 bits
        picture = grey.convert("RGBA" if source.has_transparency_data else "RGB")
    picture.thumbnail((SCALED_SIDE_PIXELS, SCALED_SIDE_PIXELS))
    if kind != "jpeg":
        picture.save(png := io.BytesIO(), "PNG")
        if png.tell() <= MAX_IMAGE_SIZE:
            return Image(media_type="image/png", data=png.getvalue())
    flat = Pillow.new("RGB", picture.size, "white")
    flat.paste(picture, mask=picture if picture.mode == "RGBA" else None)
    flat.save(jpeg := io.BytesIO(), "JPEG", quality=80)
    return Image(media_type="image/jpeg", data=jpeg.getvalue())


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
