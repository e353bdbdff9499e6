"""Pasting an image, with a script in the place of each system's tool."""

import asyncio
import base64

import pytest

from teatro.chat.clipboard import pasted_image
from teatro.conversation.conversation import Conversation
from teatro.conversation.frontend import Frontend
from teatro_core.runtime.errors import TeatroError
from tests.support.samples import tiny_png


class Silent(Frontend):
    pass


def install(folder, copier, paster, printed):
    folder.mkdir(exist_ok=True)
    (folder / "held").write_bytes(printed)
    for name in (copier, paster):
        (folder / name).write_text(f"#!/bin/sh\nexec /bin/cat '{folder}/held'\n")
        (folder / name).chmod(0o755)


def test_a_pasted_image_goes_with_the_message_that_names_it(request, stage, model, tmp_path):
    install(tmp_path / "bin", "wl-copy", "wl-paste", tiny_png())
    install(tmp_path / "bin", "pbcopy", "osascript", tiny_png())  # on macOS the real ones would be asked first
    stage.env |= {"PATH": f"{tmp_path}/bin:{stage.env['PATH']}", "WAYLAND_DISPLAY": "none"}
    terminal = request.getfixturevalue("chat")()
    terminal.press("C-v")
    terminal.await_text("[Image 1]")
    terminal.press("C-u", "C-v")
    terminal.await_text("[Image 2]")
    terminal.send("what is this, and [Image 7]?")
    terminal.await_text("Done.")
    assert model.requests[0].body.count(base64.b64encode(tiny_png())) == 1


@pytest.mark.parametrize(
    ("copier", "paster", "printed"),
    [("pbcopy", "osascript", f"«data PNGf{tiny_png().hex().upper()}»\n".encode()), ("xclip", "xclip", tiny_png())],
    ids=["macOS", "X11"],
)
def test_each_tools_output_is_read_and_no_file_is_left(tmp_path, monkeypatch, copier, paster, printed):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("DISPLAY", "none")
    with pytest.raises(TeatroError, match="wl-clipboard or xclip"):
        pasted_image()
    install(tmp_path, copier, paster, b"only words")
    with pytest.raises(TeatroError, match="holds no image"):
        pasted_image()
    install(tmp_path, copier, paster, printed)
    conversation = Conversation(Silent(), str(tmp_path), {}, "test")
    path = conversation.store_image(pasted_image())
    with open(path, "rb") as file:
        assert file.read() == tiny_png()
    asyncio.run(conversation.close())
    with pytest.raises(FileNotFoundError):
        open(path).close()
