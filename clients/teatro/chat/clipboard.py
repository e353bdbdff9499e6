"""The system's clipboard, through its own tools."""

import base64
import contextlib
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from typing import NamedTuple

from teatro_core.runtime.errors import NotFoundError
from teatro_core.util.images import as_image

COPY_SECONDS, PASTE_SECONDS = 2, 5


class _Tool(NamedTuple):
    """`variable` shows its display to be there. `paste` prints a PNG image."""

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
    """By the terminal, which works over ssh, and by the system's own tool if there is one. Returns what to say."""
    data = text.encode(errors="replace")
    write(f"\x1b]52;c;{base64.b64encode(data).decode()}\a")
    for tool in _usable():
        with contextlib.suppress(subprocess.SubprocessError):
            quiet = subprocess.DEVNULL
            subprocess.run(tool.copy, input=data, stdout=quiet, stderr=quiet, timeout=COPY_SECONDS, check=True)
            return f"Copied {len(text):,} characters."
    return f"Sent {len(text):,} characters to the terminal's clipboard."


class PastedImages:
    """Each waits in a private folder until the chat ends, and a message names it by a stand-in."""

    def __init__(self) -> None:
        self._folder = ""
        self._paths: dict[str, str] = {}

    def paste(self) -> str:
        """The stand-in for the clipboard's image."""
        data = _clipboard_image()
        self._folder = self._folder or tempfile.mkdtemp(prefix="teatro-images-")
        number = len(self._paths) + 1
        path = self._paths[f"[Image {number}]"] = os.path.join(self._folder, f"image-{number}.png")
        with open(path, "wb") as file:
            file.write(data)
        return f"[Image {number}]"

    def named_in(self, text: str) -> tuple[str, ...]:
        named = dict.fromkeys(re.findall(r"\[Image \d+\]", text))
        return tuple(self._paths[each] for each in named if each in self._paths)

    def close(self) -> None:
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)


def _clipboard_image() -> bytes:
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
