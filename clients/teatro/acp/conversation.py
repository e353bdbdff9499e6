"""The conversation behind an editor's thread: its tasks get the editor's MCP servers."""

from collections.abc import Mapping
from typing import Any

from teatro.config.resolved import Resolved
from teatro.conversation.conversation import Conversation, Guide
from teatro.conversation.frontend import Frontend
from teatro.sdk.operations import Operations

Servers = Mapping[str, Mapping[str, object]]


class _WithServers(Operations):
    servers: Servers = {}

    def resolve(self, goal: str, arguments: Mapping[str, Any], tool: str = "") -> Resolved:
        resolved = super().resolve(goal, arguments, tool)
        if tool or not self.servers:
            return resolved
        from teatro.config.mcp_servers import with_servers
        from teatro_lib.mcp.server import NEUTRAL_FOLDER

        return with_servers(resolved, self.servers, "" if arguments.get("trust") else self.home.file(NEUTRAL_FOLDER))


class EditorConversation(Conversation):
    def __init__(
        self, frontend: Frontend, folder: str, arguments: Mapping[str, Any], servers: Servers, user: str
    ) -> None:
        super().__init__(frontend, folder, arguments, f"{user}'s editor" if user else "an editor")
        self.operations = self.client.operations = operations = _WithServers(folder, None, self._notify)
        operations.servers = servers
        if user:
            self.guide = Guide(lambda: f"The editor gives the user's id as: {user}", repeats=True)

    @property
    def starting(self) -> bool:
        """Says whether a task is being started, and so may exist but cannot be cancelled yet."""
        return self._starting.locked()

    @property
    def lost(self) -> bool:
        """Says whether the session's events have stopped coming, as when Teatro was stopped."""
        return bool(self.session and self._pump and self._pump.done())

    @property
    def began_here(self) -> bool:
        """Says whether this editor sent the message that comes next, and so shows it already."""
        return self.own_draft is not None and not self.state.steering
