"""Decodes a page in the character set that it declares. Nothing is guessed from its bytes."""

import re
from contextlib import suppress
from email.message import Message
from html.parser import HTMLParser

HEAD_BYTES = 16_384  # The standard asks for the first 1,024, but browsers also take a later declaration.


def page_text(body: bytes, from_header: str | None, media_type: str) -> str:
    """The header's character set comes before the page's own, and UTF-8 stands in for one that is not known."""
    try:
        content = body.decode(from_header or _declared(body[:HEAD_BYTES], media_type) or "utf-8", "replace")
    except (LookupError, ValueError):
        content = body.decode(errors="replace")
    return content.removeprefix("\ufeff")


def _declared(head: bytes, media_type: str) -> str | None:
    if head.startswith(b"\xef\xbb\xbf"):
        return "utf-8"
    parser = _Declarations()
    if media_type.endswith(("html", "xml")):
        with suppress(AssertionError):  # The parser raises this for a malformed `<![` section.
            parser.feed(head.decode("latin-1"))
    # A declaration that could be read as ASCII is not in UTF-16 or UTF-32, whatever it says.
    return next((name for name in parser.names if name and not re.match(r"(?i)utf-?(16|32)", name)), None)


class _Declarations(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.names: list[str | None] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag != "meta":
            return
        values = {name: value or "" for name, value in attrs}
        header = Message()
        if values.get("http-equiv", "").lower() == "content-type":
            header["content-type"] = values.get("content", "")
        self.names.append(values.get("charset") or header.get_content_charset())

    def handle_pi(self, data: str) -> None:
        self.names += re.findall(r"""^xml\s.*?\bencoding\s*=\s*["']([\w.-]+)""", data)
