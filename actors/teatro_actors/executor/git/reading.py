"""Runs `git_status`, `git_diff` and `git_log`."""

import asyncio
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

from msgspec.structs import replace

from teatro_actors.executor.files.paths import entry, is_left_out, printable
from teatro_actors.executor.tool import ToolError, clip, text
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tasks import FIRST
from teatro_core.messages.tools import Output
from teatro_core.util.project import find_project, is_within
from teatro_lib.git import calls, gaps
from teatro_lib.git.changes import Patches, literal, status
from teatro_lib.git.program import MAX_SECONDS, Finished, Git, Launch, launch_directly

MAX_PATCH_BYTES = 32 * 2**20

Reading = calls.Status | calls.Diff | calls.Log


def repository_of(workspace: Workspace) -> Git:
    """Returns a git for Teatro's own questions, whose answers may be longer than a command's kept output."""
    launch = partial(launch_directly, max_output=MAX_PATCH_BYTES + 1)
    return Git(workspace.options.project, workspace.variables, launch=launch)


async def read(call: Reading, workspace: Workspace) -> Output:
    project, shares = workspace.options.project, _by_root(call, workspace)
    data, left_out, warnings = b"", 0, []
    with _through_launcher(workspace) as launch:
        for root, share in shares.items():
            top = root if root == project else find_project(root, workspace.variables.get("HOME", "/"))
            if root != project:
                data += os.fsencode(("\n" if data else "") + f"In {top}:\n")
                if not os.path.exists(top + "/.git"):
                    data += b"It is not a git repository, so its changes cannot be shown.\n"
                    continue
            git = Git(top, workspace.variables, launch=launch)
            shown, hidden = await asyncio.to_thread(_gather, share, git, workspace)
            data, left_out = data + shown, left_out + hidden
            warnings += await asyncio.to_thread(_warnings, share, git, workspace)
    limit, notes = workspace.output_limit, [f"[{warning}]\n" for warning in warnings]
    end = len(data) if len(data) <= limit else data.rfind(b"\n", 0, limit) + 1 or limit
    if end < len(data):
        notes.append(f"[Cut after {end} of {len(data)} bytes. Ask for fewer paths to see the rest.]\n")
    if left_out:
        notes.append(f"[Secret paths left out: {left_out}]\n")
    if project in shares and workspace.options.folder != project and not isinstance(call, calls.Log):
        notes.append(f"[These paths start from {project}.]\n")
    return Output(text=text(clip(data, 0, end), *notes), notices=tuple(warnings))


def _by_root(call: Reading, workspace: Workspace) -> dict[str, Reading]:
    """Splits a call between the project and its added folders. A commit's name belongs to one repository only."""
    options = workspace.options
    if isinstance(call, calls.Status):
        return dict.fromkeys(options.roots, call)
    if not call.paths:
        added = options.added_folders if isinstance(call, calls.Diff) and not call.base else ()
        return {options.project: call, **{folder: replace(call, paths=(folder,)) for folder in added}}
    owners = {name: options.root_of(entry(name, workspace)) or options.project for name in call.paths}
    shares = {root: tuple(name for name in owners if owners[name] == root) for root in options.roots}
    return {root: replace(call, paths=paths) for root, paths in shares.items() if paths}


def _gather(call: Reading, git: Git, workspace: Workspace) -> tuple[bytes, int]:
    """Returns the text, and how many secret paths it leaves out."""
    if isinstance(call, calls.Status):
        return _status(git, workspace)
    paths = _relative(call.paths, git, workspace)
    if isinstance(call, calls.Log):
        return _log(call, git, paths), 0
    patches = Patches(git, lambda path: is_left_out(path, workspace), paths)
    return _diff(call, git, patches), len(patches.left_out)


def warnings_of(git: Git, workspace: Workspace, paths: Sequence[str] = ()) -> list[str]:
    return gaps.warnings_for_changes(git, lambda path: is_left_out(path, workspace), paths)


def _warnings(call: Reading, git: Git, workspace: Workspace) -> list[str]:
    if isinstance(call, calls.Status):
        return warnings_of(git, workspace)
    if isinstance(call, calls.Diff) and not call.staged:
        return warnings_of(git, workspace, _relative(call.paths, git, workspace))
    return []


def _relative(names: tuple[str, ...], git: Git, workspace: Workspace) -> list[str]:
    paths = [entry(name, workspace) for name in names]
    if outside := [path for path in paths if not is_within(path, git.root)]:
        raise ToolError(f"{outside[0]} is outside the repository.")
    return [os.path.relpath(path, git.root) for path in paths]


def _status(git: Git, workspace: Workspace) -> tuple[bytes, int]:
    entries = [each for each in status(git) if workspace.options.root_of(os.path.join(git.root, each.path))]
    shown = [each for each in entries if not is_left_out(os.path.join(git.root, each.path).rstrip("/"), workspace)]
    groups: dict[str, list[str]] = {"In conflict": [], "Staged": [], "Unstaged": [], "Untracked": []}
    for staged, unstaged, path in shown:
        if staged == "?":
            groups["Untracked"].append(printable(path))
        elif "U" in staged + unstaged or staged + unstaged in ("AA", "DD"):
            groups["In conflict"].append(printable(path))
        else:
            for group, letter in (("Staged", staged), ("Unstaged", unstaged)):
                groups[group] += [] if letter == " " else [f"{letter} {printable(path)}"]
    lines = [_position(git)]
    for heading, rows in groups.items():
        lines += [f"{heading}:", *(f"  {row}" for row in rows)] if rows else []
    return os.fsencode("\n".join(lines if shown else [*lines, "No changes."]) + "\n"), len(entries) - len(shown)


def _position(git: Git) -> str:
    if not (branch := git.branch()):
        return f"On no branch, at {git.commit()[:12]}"
    tracking = git.value("for-each-ref", "--format=%(upstream:short) %(upstream:track)", f"refs/heads/{branch}").strip()
    return f"On branch {branch}" + (f", tracking {tracking}" if tracking else "")


def _diff(call: calls.Diff, git: Git, patches: Patches) -> bytes:
    base = git.commit(call.base) if call.base else patches.head()
    if not base:
        raise ToolError(f"{call.base} is not a commit. Give one branch, tag or hash, not a range.")
    if call.staged:
        sections = {"Staged": patches.staged(base)}
    elif call.base:
        sections = {f"Since {call.base}": patches.since(base), "Untracked": patches.untracked()}
    else:
        sections = {"Staged": patches.staged(base), "Unstaged": patches.unstaged(), "Untracked": patches.untracked()}
    shown = [os.fsencode(f"{heading}:\n") + patch for heading, patch in sections.items() if patch]
    return b"\n".join(shown) or b"No changes.\n"


def _log(call: calls.Log, git: Git, paths: list[str]) -> bytes:
    if not call.revision and not git.commit():
        return b"No commits.\n"
    options = (f"--max-count={call.count}", "--no-color", "--format=%h %as %an%d: %s")
    return git.run("log", *options, call.revision or "HEAD", "--", *literal(paths)) or b"No commits.\n"


@contextmanager
def _through_launcher(workspace: Workspace) -> Iterator[Launch]:
    """Lets a thread run programs in the task's sandbox, until the call ends."""
    loop, is_open = asyncio.get_running_loop(), True

    async def run(command: list[str], folder: str, wanted: Mapping[str, str], feed: bytes) -> Finished:
        if not is_open:
            raise ToolError("The call was cancelled.")
        own = workspace.variables
        changed = {os.fsencode(name): os.fsencode(value) for name, value in wanted.items() if own.get(name) != value}
        variables = changed | dict.fromkeys(map(os.fsencode, own.keys() - wanted.keys()))
        ran = await workspace.run_command(
            command, timeout=MAX_SECONDS, folder=folder, stdin=feed, environment=variables, quiet=True
        )
        if ran.status is None or len(ran.data) >= FIRST:
            raise ToolError(f"git took over {MAX_SECONDS} s or printed over {FIRST >> 20} MB. Ask for fewer paths.")
        return Finished(ran.status, b"", ran.data) if ran.status else Finished(0, ran.data, b"")

    try:
        yield lambda *given: asyncio.run_coroutine_threadsafe(run(*given), loop).result()
    finally:
        is_open = False
