"""Completes commands after `/`, and paths after `@`."""

import re

from teatro.chat.editor import Editor
from teatro.chat.menu import Menu, matching
from teatro.conversation import mentions, registry
from teatro.conversation.conversation import Conversation
from teatro.conversation.frontend import Option


class Completion:
    """`menu` follows the word before the cursor. Commands and files are looked up once each time that it opens."""

    def __init__(self, editor: Editor, conversation: Conversation) -> None:
        self.menu = Menu(())
        self._editor, self._conversation = editor, conversation
        self._word = ""
        self._commands: dict[str, registry.Command] = {}
        self._files: list[str] = []

    def update(self) -> None:
        word = self._typed_word()
        if word == self._word:
            return
        opens, self._word = word[:1] != self._word[:1], word
        if word.startswith("/") and (opens or not self._commands):
            self._commands = registry.available(self._conversation)
        elif opens and word:
            self._conversation.spawn(self._find_files())
        self._fill()

    def skip(self) -> None:
        """Offer nothing for the word as it stands."""
        self._word = self._typed_word()

    def close(self) -> None:
        self.menu = Menu(())

    def accept(self) -> bool:
        """Put the chosen option in. Returns whether the text is now a command that Enter may run."""
        assert self.menu.chosen
        value, buffer = self.menu.chosen.value, self._editor.buffer
        if self._word.startswith("/"):
            typed = self._word[1:].lower()
            is_named = value == typed or (value in registry.HARMLESS and value.startswith(typed))
            self._editor.set(f"/{value} ")
            return is_named and self._commands[value].usage[:1] in ("", "[")
        buffer.delete_before_cursor(len(self._word))
        buffer.insert_text(mentions.mention(value) + (" " if not value.endswith("/") else ""))
        return False

    @property
    def usage(self) -> str:
        """Returns the usage hint of the command that is being typed."""
        name, space, _ = self._editor.text[:100].partition(" ")
        command = self._commands.get(name[1:]) if space and name.startswith("/") else None
        return f"{name} {command.usage} · {command.purpose}" if command and command.usage else ""

    @property
    def takes_enter(self) -> bool:
        """Says whether Enter picks the option. One that matches only by its description must be moved to first."""
        if self.menu.chosen is None:
            return False
        if self._word.startswith("/"):
            return self.menu.has_moved or self.menu.chosen.value.startswith(self._word[1:].lower())
        return self._word != f"@{self.menu.chosen.value}"

    def _typed_word(self) -> str:
        before = self._editor.buffer.document.text_before_cursor
        found = re.fullmatch(r"/[\w:-]*", self._editor.text) or re.search(r"(?<!\S)@[^\s\"]*\Z", before[-300:])
        return found[0] if found else ""

    async def _find_files(self) -> None:
        self._files = await mentions.project_files(self._conversation.operations.folder)
        if self._word.startswith("@"):
            self._fill()

    def _fill(self) -> None:
        query, options = self._word[1:], []
        if self._word.startswith("/"):
            every = [Option(c.name, f"/{c.name}", c.purpose) for c in self._commands.values()]
            options = matching(every, query)
        elif self._word:
            paths = mentions.suggestions(query, self._conversation.operations.folder, self._files)
            options = [Option(path, path) for path in paths]
        self.menu = Menu(options)
