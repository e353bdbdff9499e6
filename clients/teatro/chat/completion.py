"""Completes commands after `/`, and paths after `@`."""

import asyncio
import os
import re

from teatro.chat.editor import Editor
from teatro.chat.menu import Menu, matching
from teatro.conversation import mentions, registry
from teatro.conversation.conversation import Conversation
from teatro.conversation.frontend import Option
from teatro.conversation.path_search import PathIndex, PathSearch
from teatro.services.mentions import located


class Completion:
    """`menu` follows the word before the cursor. Commands and files are looked up once each time that it opens."""

    def __init__(self, editor: Editor, conversation: Conversation) -> None:
        self.menu = Menu(())
        self._editor, self._conversation = editor, conversation
        self._word = ""
        self._commands: dict[str, registry.Command] = {}
        self._index = PathIndex.of(())
        self._near: list[str] = []  # These begin with the word, and come before what the search finds.
        self._search: PathSearch | None = None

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
        self._word, self._search = self._typed_word(), None

    def close(self) -> None:
        self.menu, self._search = Menu(()), None

    def finish(self) -> None:
        """Ends the search at once, so that a key that chooses gets the best match however soon it comes."""
        if search := self._search:
            while not search.is_done:
                search.advance()
            self._offer_paths(search)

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
        return self.menu.has_moved or not self._is_whole

    @property
    def _is_whole(self) -> bool:
        """Says whether the word names a file, or a folder with its slash."""
        path = located(self._word[1:], self._conversation.operations.folder)
        return os.path.isfile(path) or (self._word.endswith("/") and os.path.isdir(path))

    def _typed_word(self) -> str:
        before = self._editor.buffer.document.text_before_cursor
        found = re.fullmatch(r"/[\w:-]*", self._editor.text) or re.search(r"(?<!\S)@[^\s\"]*\Z", before[-300:])
        return found[0] if found else ""

    async def _find_files(self) -> None:
        self._index = await mentions.project_index(self._conversation.operations.folder)
        if self._search and not self.menu.has_moved:
            self._fill()

    def _fill(self) -> None:
        query = self._word[1:]
        self.close()
        if self._word.startswith("/"):
            every = [Option(c.name, f"/{c.name}", c.purpose) for c in self._commands.values()]
            self.menu = Menu(matching(every, query))
        elif self._word:
            self._near = mentions.entries_from(query, self._conversation.operations.folder)
            search = self._search = PathSearch(self._index, query)
            search.advance()
            self._offer_paths(search)
            if not search.is_done:
                self._conversation.spawn(self._search_on(search))

    async def _search_on(self, search: PathSearch) -> None:
        while search is self._search and not search.is_done:
            search.advance()
            self._offer_paths(search)
            self._conversation.frontend.changed()
            await asyncio.sleep(0)

    def _offer_paths(self, search: PathSearch) -> None:
        if not self.menu.has_moved:
            paths = dict.fromkeys([*self._near, *search.found])
            self.menu = Menu([Option(path, path) for path in paths if path != self._word[1:] or path[-1] != "/"])
