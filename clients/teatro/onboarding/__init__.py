"""From an installation to a first answer, and finding out why there is none."""

from collections.abc import Callable, Mapping

from teatro_core.settings.resolve import Overrides


def ensure_model(
    folder: str,
    environment: Mapping[str, str],
    overrides: Overrides,
    ask: bool,
    notify: Callable[[str], None] | None = None,
) -> None:
    """Call after `NoModelError` or `NoKeyError`, then resolve again. Raises the error if it still stands.

    With `ask` it may use the user's terminal, if there is one. It never reads stdin.
    """
    from teatro.onboarding.first_run import settle

    settle(folder, environment, overrides, ask, notify)
