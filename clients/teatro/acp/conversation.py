"""The conversation behind an editor's thread: its tasks get the editor's MCP servers."""

from collections.abc import Mapping
from typing import Any

from teatro.config.resolved import Resolved
from teatro.conversation.conversation import Conversation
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
    def __init__(self, host: Frontend, folder: str, arguments: Mapping[str, Any], servers: Servers, user: str) -> None:
        super().__init__(host, folder, arguments, f"{user}'s editor" if user else "an editor")
        self.operations = self.client.operations = operations = _WithServers(folder, None, self._notify)
        operations.servers = servers
        if user:
            self.briefing = lambda: f"The editor gives the user's id as: {user}"

    @property
    def starting(self) -> bool:
        """While it is, a task may exist that cannot be cancelled yet."""
        return self._starting.locked()

    @property
    def lost(self) -> bool:
        """Whether the session's events have stopped coming, as when Teatro was stopped."""
        return bool(self.session and self._pump and self._pump.done())

    @property
    def runs_own_task(self) -> bool:
        task = self.state.task
        return bool(task and task.task in self._own_tasks and self.session and self.session.feed.running)

    @property
    def began_here(self) -> bool:
        """Whether the message that comes next is one that this editor sent, and so shows already."""
        task = self.state.task
        return bool(task and task.task in self._own_tasks and not self.state.steering)
