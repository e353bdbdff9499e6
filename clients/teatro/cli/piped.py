"""Reads piped input, however slowly it comes."""

import fcntl
import io
import os
import select
import stat
import time

from teatro.cli.common import warn
from teatro.sdk.inputs import MAX_INPUT_SIZE, TOO_LARGE
from teatro_core.runtime.errors import UsageError

NOTICE_SECONDS = 1


def read_piped() -> bytes:
    """Returns all of stdin, or nothing if it is a terminal or cannot be read, as under nohup."""
    try:
        is_write_only = fcntl.fcntl(0, fcntl.F_GETFL) & os.O_ACCMODE == os.O_WRONLY
        if is_write_only or os.isatty(0) or stat.S_ISDIR(os.fstat(0).st_mode):
            return b""
    except OSError:
        return b""
    whole = io.BytesIO()  # it grows in place, where joining pieces would hold it all twice
    notice_at: float | None = time.monotonic() + NOTICE_SECONDS
    while True:
        if not select.select([0], [], [], notice_at and max(0, notice_at - time.monotonic()))[0]:
            warn("Waiting for piped input to end. If none is meant, run with --no-stdin.")
            notice_at = None
            continue
        if not whole.write(os.read(0, 2**16)):
            return whole.getvalue()
        if whole.tell() > MAX_INPUT_SIZE:
            raise UsageError(TOO_LARGE)
