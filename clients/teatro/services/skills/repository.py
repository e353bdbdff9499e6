"""Reads files from a git repository without checking it out, so no hook, filter or submodule comes into play."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence

from teatro_core.runtime.errors import TeatroError
from teatro_lib.processes import signal_group

MAX_DOWNLOAD_SIZE = 200_000_000
MAX_OUTPUT_SIZE = 64_000_000
PATIENCE = 120
_OTHER_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")


class Repository:
    """Fetches the tip of a branch or tag into `scratch`, with the user's git settings and credentials."""

    def __init__(self, url: str, ref: str, scratch: str, variables: Mapping[str, str]) -> None:
        self._url, self._scratch = url, scratch
        self._variables = {name: value for name, value in variables.items() if name not in _OTHER_REPOSITORY}
        self._variables |= {"GIT_ALLOW_PROTOCOL": "https:ssh:file", "GIT_TERMINAL_PROMPT": "0"}
        branch = [f"--branch={ref}"] if ref else []
        self._git("clone", "--quiet", "--bare", "--depth=1", "--no-tags", "--template=", *branch, "--", url, "clone")

    def files(self) -> dict[str, tuple[int, int, str]]:
        """Returns the mode, size and object of each path."""
        found = {}
        for line in self._git("--git-dir=clone", "ls-tree", "-r", "-l", "-z", "HEAD").split(b"\0")[:-1]:
            facts, _, path = line.partition(b"\t")
            mode, _, name, size = facts.decode().split()
            found[os.fsdecode(path)] = int(mode, 8), int(size) if size.isdigit() else 0, name
        return found

    def contents(self, objects: Sequence[str]) -> list[bytes]:
        output = self._git("--git-dir=clone", "cat-file", "--batch", given="".join(f"{name}\n" for name in objects))
        contents, position = [], 0
        for _ in objects:
            start = output.index(b"\n", position) + 1
            size = output[position:start].split()[-1]
            if not size.isdigit():
                raise TeatroError(f"{self._url} lacks a file that it lists. Tell its owner.")
            contents.append(output[start : start + int(size)])
            position = start + int(size) + 1
        return contents

    def _git(self, *arguments: str, given: str = "") -> bytes:
        """Its output goes to files, which count towards the limit of the download."""
        with contextlib.ExitStack() as stack:
            source, output, errors = (
                stack.enter_context(open(os.path.join(self._scratch, name), "w+b")) for name in ("in", "out", "err")
            )
            source.write(given.encode())
            source.seek(0)
            try:
                process = subprocess.Popen(
                    ["git", "-c", "core.hooksPath=/dev/null", *arguments],
                    stdin=source,
                    stdout=output,
                    stderr=errors,
                    cwd=self._scratch,
                    env=self._variables,
                    start_new_session=True,
                )
            except FileNotFoundError:
                raise TeatroError("Installing from a repository needs git. Install it, or give a folder.") from None
            if self._outcome(process):
                errors.seek(0)
                reason = " ".join(errors.read(600).decode(errors="replace").split())
                raise TeatroError(f"Cannot fetch {self._url}. Check the address and your access. Git said: {reason}")
            if os.fstat(output.fileno()).st_size > MAX_OUTPUT_SIZE:
                raise self._too_much("holds too many files")
            output.seek(0)
            return output.read()

    def _outcome(self, process: subprocess.Popen[bytes]) -> int:
        deadline = time.monotonic() + PATIENCE
        try:
            while True:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(0.1)
                if _size_of(self._scratch) > MAX_DOWNLOAD_SIZE:
                    raise self._too_much(f"is larger than {MAX_DOWNLOAD_SIZE // 10**6} MB")
                if process.returncode is not None:
                    return process.returncode
                if time.monotonic() > deadline:
                    raise self._too_much(f"took more than {PATIENCE} seconds")
        finally:
            if process.poll() is None:
                signal_group(process.pid, signal.SIGKILL)
                process.wait()

    def _too_much(self, what: str) -> TeatroError:
        return TeatroError(f"{self._url} {what}. Clone it yourself, and install from its folder.")


def _size_of(folder: str) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                total += os.lstat(os.path.join(parent, name)).st_size
    return total
