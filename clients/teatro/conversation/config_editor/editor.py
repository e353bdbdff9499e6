"""What the pages share."""

from collections.abc import AsyncIterator, Callable, Sequence

from teatro.conversation import subcommand
from teatro.conversation.conversation import Conversation
from teatro.conversation.frontend import Option
from teatro_lib.settings.layers import Loaded, load_settings

ADD = Option("+", "Add…")


class ConfigEditor:
    """With `in_project`, changes go to the project's `.teatro/` and not to the home."""

    def __init__(self, conversation: Conversation) -> None:
        self.conversation, self.host = conversation, conversation.host
        self.in_project = False

    def load(self) -> Loaded:
        operations, trust = self.conversation.operations, bool(self.conversation.arguments.get("trust"))
        return load_settings(operations.home, self.conversation.settings_folder, operations.environment, trust=trust)

    async def choices(self, title: str, options: Callable[[], Sequence[Option]]) -> AsyncIterator[str]:
        """Asks again and again, with fresh options, until the user goes back."""
        chosen: str | None = ""
        while (chosen := await self.host.pick(title, options(), chosen or "")) is not None:
            yield chosen

    async def change(self, verb: str, *values: str, stdin: str = "") -> bool:
        """`verb` holds the subcommand's words and flags. `values` are never taken for flags."""
        words = [*verb.split(), *(["--project"] if self.in_project else []), "--", *values]
        return await subcommand.show(self.conversation, *words, stdin=stdin)

    async def confirm(self, question: str) -> bool:
        return await self.host.pick(question, [Option("no", "No"), Option("yes", "Yes")]) == "yes"
