"""The state and the helpers that the pages of `/config` share."""

from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any

from teatro.conversation import calls
from teatro.conversation.conversation import Conversation
from teatro.conversation.frontend import Option
from teatro.render import views
from teatro.services.edit import Edit
from teatro_core.runtime.errors import TeatroError
from teatro_lib.settings.layers import Loaded, load_settings

ADD = Option("+", "Add…")


class ConfigEditor:
    """With `in_project`, changes go to the project's `.teatro/` and not to the home."""

    def __init__(self, conversation: Conversation) -> None:
        self.conversation, self.frontend = conversation, conversation.frontend
        self.in_project = False

    def load(self) -> Loaded:
        operations, trust = self.conversation.operations, self.conversation.trusts
        return load_settings(operations.home, self.conversation.settings_folder, operations.environment, trust=trust)

    async def choices(self, title: str, options: Callable[[], Sequence[Option]]) -> AsyncIterator[str]:
        """Asks again and again, with fresh options, until the user goes back."""
        chosen: str | None = ""
        while (chosen := await self.frontend.pick(title, options(), chosen or "")) is not None:
            yield chosen

    async def run(
        self,
        service: Callable[..., Any],
        *values: object,
        view: Callable[[Any], str] = views.edit,
        in_worktree: bool = False,
        **options: object,
    ) -> bool:
        """Runs a service, and returns whether it succeeded. A failure is shown, and leaves the page open."""
        try:
            await calls.show(self.conversation, lambda caller: view(service(caller, *values, **options)), in_worktree)
        except TeatroError as error:
            self.frontend.say(str(error), "error")
            return False
        return True

    async def change(self, service: Callable[..., Edit], *values: object, **options: object) -> bool:
        """`service` gets the scope to save in, and then `values`."""
        return await self.run(lambda caller: service(caller, caller.scope(self.in_project), *values, **options))
