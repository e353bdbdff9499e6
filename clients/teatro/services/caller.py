"""Says on whose behalf a blocking service works."""

from collections.abc import Callable, Mapping
from typing import Any

from teatro.config.choice import Chooser
from teatro.config.resolve import chooser_for
from teatro.sdk.sync import Driver
from teatro_core.runtime.errors import UsageError
from teatro_lib.settings.edit import Scope, home_scope, project_scope
from teatro_lib.settings.layers import Loaded, load_settings


class Caller(Driver):
    """A command's or a conversation's folder, environment and task arguments. `warn` gets warnings for the user.

    Services block, so a front end with an event loop calls them in a thread.
    """

    def __init__(
        self, folder: str | None, environment: Mapping[str, str], warn: Callable[[str], None], **arguments: Any
    ) -> None:
        super().__init__(folder, environment, warn)
        operations = self.operations
        self.home, self.project, self.folder = operations.home, operations.project, operations.folder
        self.environment, self.warn, self.arguments = operations.environment, warn, arguments
        self.trust = bool(arguments.get("trust"))

    def load(self) -> Loaded:
        return load_settings(self.home, self.folder, self.environment, trust=self.trust)

    def chooser(self) -> Chooser:
        """Chooses models from the saved settings alone."""
        return Chooser(self.load())

    def task_chooser(self, **changes: Any) -> Chooser:
        """Chooses models as a task would, under the caller's arguments and those of `changes` that are set."""
        given = self.arguments | {name: value for name, value in changes.items() if value is not None}
        return chooser_for(self.home, self.folder, self.environment, given)

    def scope(self, project: bool, in_home: bool = False) -> Scope:
        if project and in_home:
            raise UsageError("Give --project or --global, not both.")
        return project_scope(self.home, self.folder, self.environment) if project else home_scope(self.home)

    def warn_if_untrusted(self, loaded: Loaded | None = None) -> Loaded:
        """Returns the settings that it looked at."""
        loaded = loaded or self.load()
        if notice := loaded.trust_notice():
            self.warn(notice)
        return loaded
