"""Finds the environment that the user would have on logging in to this machine."""

import contextlib
import os
import pwd
import signal
import subprocess
import tempfile
import threading

from teatro_core.runtime.errors import UsageError
from teatro_lib.processes import signal_group

PATIENCE_SECONDS = 10
_MARK = "teatro-login-environment"


def login_environment() -> tuple[dict[str, str], int]:
    """Returns the variables and the umask.

    Many keep their keys where only an interactive shell reads them. But its files may start another program, such
    as tmux, and never come to the question, so a plain login shell is asked next.
    """
    user = pwd.getpwuid(os.getuid())
    shell = user.pw_shell or "/bin/sh"
    base = {"HOME": user.pw_dir, "USER": user.pw_name, "LOGNAME": user.pw_name, "SHELL": shell, "TERM": "dumb"}
    base |= {name: os.environ[name] for name in ("HOME", "TMPDIR", "TZ") if name in os.environ}
    base["PATH"] = f"/usr/local/bin:{os.defpath}"
    for flags in (("-i", "-l"), ("-l",)):
        output = _output([shell, *flags, "-c", f"echo {_MARK}; umask; /usr/bin/env -0"], base)
        umask, _, listing = output.partition(_MARK + "\n")[2].partition("\n")
        if entries := listing.split("\0")[:-1]:
            return dict(entry.partition("=")[::2] for entry in entries), int(umask, 8)
    raise UsageError(
        f"The login shell {shell} on {os.uname().nodename} did not run a command within {PATIENCE_SECONDS} s. "
        "Check its start-up files."
    )


def _output(command: list[str], environment: dict[str, str]) -> str:
    """The output goes to a file, because an agent that a profile starts would hold a pipe open."""
    with tempfile.TemporaryFile() as file, contextlib.suppress(OSError):
        null = subprocess.DEVNULL
        shell = subprocess.Popen(
            command, stdin=null, stdout=file, stderr=null, env=environment, umask=0o022, start_new_session=True
        )
        # With a time limit of its own, `wait` would poll, and add up to 50 ms to every command.
        limit = threading.Timer(PATIENCE_SECONDS, signal_group, (shell.pid, signal.SIGKILL))
        limit.start()
        try:
            shell.wait()
        finally:
            limit.cancel()
            limit.join()
        file.seek(0)
        return os.fsdecode(file.read())
    return ""
