"""Runs a command line that has `--host`. The other machine parses it, so this one loads no parser."""

from teatro.cli.outcome import asks_for_json, before_dashes, exit_code_of
from teatro.remote.caller import run_on
from teatro_core.runtime.errors import UsageError


def run(arguments: list[str]) -> int:
    """Runs a line that begins with the flag."""
    return exit_code_of(lambda: run_on_host(arguments, 0), lambda: asks_for_json(arguments))


def run_on_host(arguments: list[str], at: int) -> int:
    flag, *rest = before_dashes(arguments)[at:]
    is_joined = "=" in flag
    host = flag.partition("=")[2] if is_joined else "".join(rest[:1])
    if not host or host.startswith("-"):
        raise UsageError("--host needs a remote's name, or user@host for ssh. `teatro remote list` shows the names.")
    return run_on(host, arguments[:at] + arguments[at + (1 if is_joined else 2) :])
