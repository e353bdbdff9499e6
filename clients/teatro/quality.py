"""Says whether a project's changes are ready to ship."""

from collections.abc import Callable, Mapping
from typing import Any

from teatro.api.sync import Client
from teatro.sdk.sync import Session
from teatro.services.checks import CheckReport


def preflight(
    client: Client,
    arguments: Mapping[str, Any] = {},
    base: str | None = None,
    follow: Callable[[Session], object] | None = None,
) -> CheckReport:
    """Run the checks and look over the patch, as `Client.checks` does with `patch`. `arguments` are a task's."""
    return client.checks(True, base, follow, **arguments)
