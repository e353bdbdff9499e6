"""The text being typed. prompt_toolkit edits it, and the chat draws it."""

import re

from prompt_toolkit.application import Application
from prompt_toolkit.application.current import set_app
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document
from prompt_toolkit.enums import EditingMode
from prompt_toolkit.filters import emacs_mode
from prompt_toolkit.history import History
from prompt_toolkit.input import DummyInput
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.key_binding.vi_state import InputMode
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import BufferControl, Layout, Window
from prompt_toolkit.output import DummyOutput
from rich.cells import cell_len

from teatro.chat.key_decoder import Stroke
from teatro.chat.screen import Place
from teatro.plain_text import printable

LONG_PASTE_LINES, LONG_PASTE_CHARACTERS = 10, 2000
_STAND_IN = r"\[Paste \d+: [\d,]+ \w+\]"


class Editor:
    """The application is never run: it only holds the Emacs and Vi key bindings and what they act on."""

    def __init__(self, history: History | None = None, text: str = "") -> None:
        self.buffer = Buffer(history=history, multiline=True, document=Document(text))
        layout = Layout(Window(BufferControl(self.buffer)))
        bindings = KeyBindings()
        bindings.add(Keys.Escape, Keys.Any, filter=emacs_mode)(lambda _: None)  # An unused Alt key types nothing.
        self._application: Application[None] = Application(
            layout, key_bindings=bindings, input=DummyInput(), output=DummyOutput()
        )
        # A half typed command waits for good, since the timer would run outside the application.
        self._application.timeoutlen = None  # type: ignore[assignment]
        self._pastes: dict[str, str] = {}

    def use_vi(self, wanted: bool) -> None:
        self._application.editing_mode = EditingMode.VI if wanted else EditingMode.EMACS

    @property
    def vi_mode(self) -> str:
        """Returns `insert`, `normal`, `visual` or `replace`, and nothing with Emacs keys."""
        if self._application.editing_mode != EditingMode.VI:
            return ""
        if self.buffer.selection_state:
            return "visual"
        names = {InputMode.NAVIGATION: "normal", InputMode.REPLACE: "replace", InputMode.REPLACE_SINGLE: "replace"}
        return names.get(self._application.vi_state.input_mode, "insert")

    @property
    def awaits_key(self) -> bool:
        """Says whether a command such as Vi's `d` or `f` is half typed."""
        return bool(self._application.key_processor.key_buffer or self._application.vi_state.operator_func)

    @property
    def text(self) -> str:
        return self.buffer.text

    @property
    def whole_text(self) -> str:
        """Returns the text with each long paste in place of its placeholder."""
        return re.sub(_STAND_IN, lambda found: self._pastes.get(found[0], found[0]), self.text)

    def set(self, text: str) -> None:
        """Start afresh, at the newest end of the history."""
        self.buffer.reset(Document(text))
        self._application.vi_state.reset()
        self._application.key_processor.reset()
        with set_app(self._application):
            self.buffer.load_history_if_not_yet_loaded()

    def press(self, stroke: Stroke) -> None:
        with set_app(self._application):
            if self.vi_mode and stroke[0].key == Keys.Escape:  # It gives up a half typed command.
                self._application.key_processor.reset()
            self._application.key_processor.feed_multiple(stroke)
            self._application.key_processor.process_keys()

    def paste(self, text: str) -> None:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
        lines = len(text.splitlines())
        if lines > LONG_PASTE_LINES or len(text) > LONG_PASTE_CHARACTERS:
            size = f"{lines:,} lines" if lines > 1 else f"{len(text):,} characters"
            stand_in = f"[Paste {len(self._pastes) + 1}: {size}]"
            self._pastes[stand_in], text = text, stand_in
        self.buffer.save_to_undo_stack()
        self.buffer.insert_text(text)

    def rows(self, width: int, most: int, secret: bool = False) -> tuple[list[str], Place]:
        """Returns the rows around the cursor, and the cursor's row and index among them."""
        reach, position = width * most, self.buffer.cursor_position
        start = max(0, position - reach) // width * width
        text = self.text[start : position + reach]
        text = "•" * len(text) if secret else printable(text.replace("\r", " ").replace("\t", " "))
        rows: list[str] = []
        offset, cursor = start, (0, 0)
        for line in text.split("\n"):
            for row in _wrapped(line, width):
                if offset <= position:
                    cursor = (len(rows), position - offset)
                rows.append(row)
                offset += len(row)
            offset += 1
        top = max(0, min(cursor[0] - most // 2, len(rows) - most))
        return rows[top : top + most], (cursor[0] - top, cursor[1])


def _wrapped(line: str, width: int) -> list[str]:
    """Breaks a line after spaces where it can, and keeps every character."""
    rows, start, used = [], 0, 0
    for index, character in enumerate(line):
        used += cell_len(character)
        if used > width and index > start:
            end = line.rfind(" ", start, index) + 1 or index
            rows.append(line[start:end])
            start, used = end, cell_len(line[end : index + 1])
    return [*rows, line[start:]]
