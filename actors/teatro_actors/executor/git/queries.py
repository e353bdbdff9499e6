"""Offers the hidden tools through which a client asks about the repository, for a review, a preflight and `--pr`."""

import asyncio
import hashlib
import os
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from teatro_actors.executor.git import screening
from teatro_actors.executor.git.reading import repository_of, warnings_of
from teatro_actors.executor.tool import ToolError, text
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.model import ToolCall
from teatro_core.messages.tools import Excerpt, Output
from teatro_lib.git import calls, patch
from teatro_lib.git.changes import Patches, status
from teatro_lib.git.program import Git, find_program, launch_directly
from teatro_lib.git.queries import BranchState, DescribeBranch, DiffNotes, PatchProblems, ReviewDiff
from teatro_lib.other_agents.instruction_places import IN_FOLDER
from teatro_lib.policy.gate import SessionContext, judge
from teatro_lib.policy.paths import is_hidden
from teatro_lib.toolkit.spec import describe

ID_LENGTH = 20  # a user's redaction pattern may well match a whole hash


async def answer(query: ReviewDiff | PatchProblems | DescribeBranch, workspace: Workspace) -> Output:
    match query:
        case ReviewDiff():
            return await asyncio.to_thread(_review_diff, query, workspace)
        case PatchProblems():
            return await asyncio.to_thread(_patch_problems, query, workspace)
        case DescribeBranch():
            return await asyncio.to_thread(_branch_state, query, workspace)


def _review_diff(query: ReviewDiff, workspace: Workspace) -> Output:
    options = workspace.options
    if query.piped_names is not None:
        paths = {name: os.path.normpath(os.path.join(options.project, name)) for name in query.piped_names}
        secret = tuple(name for name, path in paths.items() if is_hidden(path, options))
        return Output(text=text(_json_line(DiffNotes(secret_paths=secret, warnings=_steering(query.piped_names)))))
    git = repository_of(workspace)
    patches = Patches(git, lambda path: is_hidden(path, options))
    start = patches.head() if query.base is None else _merge_base(git, query.base)
    diff = screening.within_limit(patches.since(start) + patches.untracked())
    names = [name for file in patch.parse(diff) for name in file.names]
    notes = DiffNotes(
        secret_paths=tuple(map(_valid, sorted(patches.left_out))),
        warnings=(*warnings_of(git, workspace), *_steering(names)),
    )
    return Output(text=text(_json_line(notes), Excerpt(data=diff)))


def _steering(names: Sequence[str]) -> tuple[str, ...]:
    """Warns of a diff that changes an instruction file, since the reviewing model obeys those."""
    changed = [each for each in IN_FOLDER if any(f"/{each}/" in f"/{name}/" for name in names)]
    return tuple(f"The diff changes {name}, whose instructions can steer this review." for name in changed)


def _merge_base(git: Git, base: str) -> str:
    commit = git.commit(base)
    if commit and (common := git.value("merge-base", commit, "HEAD")):
        return common
    problem = f"{base!r} and HEAD have no commit in common here." if commit else f"{base!r} names no commit here."
    if git.value("rev-parse", "--is-shallow-repository") == "true":
        advice = "This clone is shallow: run `git fetch --unshallow`, or give actions/checkout `fetch-depth: 0`."
    else:
        advice = "Give the branch that this one started from, such as origin/main, and fetch it first."
    raise ToolError(f"{problem} {advice}")


def _patch_problems(query: PatchProblems, workspace: Workspace) -> Output:
    git = repository_of(workspace)
    patches = Patches(git, lambda path: is_hidden(path, workspace.options))
    start = patches.head() if query.base is None else git.commit(query.base)
    if not start:
        raise ToolError(f"{query.base!r} names no commit here.")
    # What is staged gets committed, even if the file has been mended since.
    data = screening.within_limit(patches.since(start) + patches.untracked() + patches.staged(start))
    files = [file for file in patch.parse(data) if file.body]
    problems = list(dict.fromkeys(fault for file in files for fault in screening.faults_of(file)))
    removed = git.names("diff-index", "--cached", "-z", "--name-only", "--diff-filter=D", start)
    for name in sorted(patches.left_out.difference(removed)):
        problems.append(f"{name}: a secret path that git does not ignore")
    return Output(
        text=text("".join(problem + "\n" for problem in problems)),
        screened=tuple(screening.passage_of(file, git.root) for file in files),
        notices=tuple(warnings_of(git, workspace)),
    )


def _branch_state(query: DescribeBranch, workspace: Workspace) -> Output:
    git = repository_of(workspace)
    branch, left = git.branch(), status(git)
    keys = (f"branch.{branch}.pushRemote", "remote.pushDefault", f"branch.{branch}.remote")
    named = (git.value("config", "--get", key) for key in keys)
    remote = next((name for name in named if name not in ("", ".")), "origin")
    address = git.value("remote", "get-url", "--push", "--all", "--", remote)
    if query.before_task:
        if branch in ("", "main", "master"):
            raise _needs_branch(branch)
        if left:
            advice = " ".join(["Commit or stash first.", *warnings_of(git, workspace)])
            raise ToolError(f"--pr needs a clean work tree, so that it holds only this task. {advice}")
        if not address:
            raise ToolError(f"--pr needs a remote to push to. Add one: git remote add {remote} URL")
        _require_no_refusal("git_push", calls.Push(remote=remote, branch=branch), workspace)
        _require_no_refusal("git_create_pr", calls.CreatePullRequest(), workspace)
        if branch == _default_branch(workspace):
            raise _needs_branch(branch)
    state = BranchState(
        branch=_valid(branch),
        commit=git.commit()[:ID_LENGTH],
        remote=_valid(remote),
        address_digest=hashlib.sha256(os.fsencode(address)).hexdigest()[:ID_LENGTH],
        first_uncommitted=_valid(left[0].path) if left else "",
    )
    return Output(text=text(_json_line(state)))


def _require_no_refusal(tool: str, call: calls.GitCall, workspace: Workspace) -> None:
    """Spares the user a task whose push the gate is sure to refuse. The call itself is judged when it is made."""
    options = replace(workspace.options, mode="agent")
    asked = ToolCall(id="", name=tool, arguments=msgspec.json.encode(call).decode())
    spec = describe(tool, type(call), "execute", calls.traits_of(tool))
    verdict = judge(spec, asked, None, options, SessionContext(options.folder))
    if verdict.action == "deny":
        raise ToolError(f"--pr would run `{' '.join(call.words()[:2])}`, which is refused because {verdict.reason}.")


def _default_branch(workspace: Workspace) -> str:
    """gh needs the user's credentials, so this fixed question is asked outside the sandbox."""
    project, environment = workspace.options.project, workspace.variables | {"GH_PROMPT_DISABLED": "1"}
    question = ["repo", "view", "--json", "defaultBranchRef", "--jq", ".defaultBranchRef.name"]
    ended = launch_directly([find_program("gh", environment, project), *question], project, environment)
    if ended.status:
        raise ToolError(f"--pr cannot reach the repository. Try `gh auth login`. gh repo failed: {ended.reason}")
    return ended.output.decode(errors="replace").strip()


def _needs_branch(branch: str) -> ToolError:
    place = f"the branch {branch}" if branch else "a detached HEAD"
    return ToolError(f"--pr needs a feature branch, not {place}. Run `git switch -c NAME`, or add --worktree.")


def _json_line(value: DiffNotes | BranchState) -> str:
    return msgspec.json.encode(value).decode() + "\n"


def _valid(name: str) -> str:
    return name.encode(errors="replace").decode()
