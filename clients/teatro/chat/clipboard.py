"""The system's clipboard, through its own tools."""

import base64
import contextlib
import os
import re
import shutil
import subprocess
from collections.abc import Callable
from typing import NamedTuple

from teatro_core.runtime.errors import NotFoundError
from teatro_core.util.images import as_image

COPY_SECONDS, PASTE_SECONDS = 2, 5


class _Tool(NamedTuple):
    """A clipboard program. It works if `variable` is set, and its `paste` command prints a PNG image."""

    variable: str
    copy: tuple[str, ...]
    paste: tuple[str, ...]


_TOOLS = (
    _Tool("", ("pbcopy",), ("osascript", "-e", "the clipboard as «class PNGf»")),
    _Tool("WAYLAND_DISPLAY", ("wl-copy",), ("wl-paste", "--type", "image/png")),
    _Tool(
        "DISPLAY", ("xclip", "-selection", "clipboard"), ("xclip", "-selection", "clipboard", "-o", "-t", "image/png")
    ),
)


def _usable() -> list[_Tool]:
    return [
        tool for tool in _TOOLS if (not tool.variable or os.environ.get(tool.variable)) and shutil.which(tool.copy[0])
    ]


def copy(text: str, write: Callable[[str], None]) -> str:
    """Copies through the terminal, which works over ssh, and any system tool. Returns what to tell the user."""
    data = text.encode(errors="replace")
    write(f"\x1b]52;c;{base64.b64encode(data).decode()}\a")
    for tool in _usable():
        with contextlib.suppress(subprocess.SubprocessError):
            quiet = subprocess.DEVNULL
            subprocess.run(tool.copy, input=data, stdout=quiet, stderr=quiet, timeout=COPY_SECONDS, check=True)
            return f"Copied {len(text):,} characters."
    return f"Sent {len(text):,} characters to the terminal's clipboard."


def pasted_image() -> bytes:
    tools = _usable()
    for tool in tools:
        with contextlib.suppress(subprocess.SubprocessError, FileNotFoundError):
            run = subprocess.run(tool.paste, stdin=subprocess.DEVNULL, capture_output=True, timeout=PASTE_SECONDS)
            in_hex = re.match("«data PNGf((?:[0-9A-F]{2})++)»".encode(), run.stdout)  # as AppleScript prints bytes
            if image := as_image(
                "What the clipboard holds", bytes.fromhex(in_hex[1].decode()) if in_hex else run.stdout
            ):
                return image.data
    if tools:
        raise NotFoundError("The clipboard holds no image. Paste text with your terminal's own key.")
    raise NotFoundError(
        "To paste an image, this machine needs a display, and wl-clipboard or xclip. Or name it with @."
    )
