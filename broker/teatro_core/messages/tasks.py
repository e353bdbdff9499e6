"""How a task starts and ends: client, redactor, executor, redactor, kernel."""

from typing import Literal

from teatro_core.messages.base import Message, Record
from teatro_core.messages.features import Features
from teatro_core.messages.hooks import Hook
from teatro_core.messages.hosts import HostUse
from teatro_core.messages.limits import Limits
from teatro_core.messages.model import Credentials, Image, Model, ToolCall
from teatro_core.messages.policy import ApprovalLevel, Mode, Policy
from teatro_core.messages.process_limits import ProcessLimits
from teatro_core.messages.sandbox import Sandbox
from teatro_core.messages.subagents import Subagent
from teatro_core.messages.tools import Need, Text, ToolSpec
from teatro_core.messages.worktrees import Worktree

CompactLevel = Literal["auto", "concise", "standard", "extended", "large", "max"]
# What a caller of the daemon may open: one project, all projects, or with `full` also the user's shell.
Reach = Literal["project", "all", "full"]
ShellKind = Literal["bash", "zsh", "powershell"]
PEER_VARIABLE = "TEATRO_PEER"  # A relay sets it for the command that it runs for another machine.
NOTHING_TO_COMPACT = "There is nothing to compact yet."
SHELL_NAMES = {"bash": "bash", "zsh": "zsh", "powershell": "PowerShell"}


class CompactRequest(Record, frozen=True, kw_only=True):
    """The arguments of a direct task that compacts. `focus` is what the user wants the summary to keep."""

    focus: str = ""


class Neighbour(Record, frozen=True, kw_only=True):
    """A session on a worker, whose copy of the project another task may use."""

    session: str
    worker: str


class Prompting(Record, frozen=True, kw_only=True):
    """What a caller tells the model besides the goal. The redactor masks it before the kernel gets it.

    `system` replaces Teatro's own prompt, and `appended` ends the prompt. `output_schema` is a JSON Schema, as text.
    """

    system: str | None = None
    appended: str = ""
    output_schema: str = ""


class TaskOptions(Record, frozen=True, kw_only=True):
    """How one task runs. It is journaled, so it holds no secret. `models` are the choice and then its fallbacks.

    A `one_shot` task stops at its turn limit and budget, where another pauses. A `direct` task asks no model: it calls
    the tool of that name, with the prompt as its JSON arguments. A subagent names its `parent` task.
    With a `routine`, `direct` is only a title: the task has the model summarise the session, or runs the checks.
    With `on`, its tools run on a worker that has that label. The kernel sets `beside`.
    `approvals` says what runs unasked, and `saved_approvals` are the scopes approved for good in this project.
    A task in a `worktree` has that as its `project`, and the project that it was made from as its `origin`.
    `copy_setup` is the command that prepares a worktree or a subagent's checkout.
    `peer` is the id of the other machine whose command began the task. `reach` is that of whoever began it.
    """

    project: str
    folder: str
    models: tuple[Model, ...]
    umask: int = 0o022
    process_limits: ProcessLimits | None = None
    client_pid: int = 0
    yolo: bool = False
    approvals: ApprovalLevel = "ask"
    saved_approvals: tuple[str, ...] = ()
    origin: str = ""
    worktree: Worktree | None = None
    copy_setup: str = ""
    trusts_all: bool = False  # The user gave --trust.
    is_wake_up: bool = False  # The end of a job starts it.
    offer: str = ""  # It takes up the `WorkOffered` with this id.
    interactive: bool = True
    detached: bool = False
    memory: bool = False
    one_shot: bool = False
    direct: str = ""
    routine: Literal["", "compact", "checks"] = ""
    parent: str = ""
    on: str = ""
    beside: Neighbour | None = None
    lean: bool = False
    omitted_prompts: tuple[str, ...] = ()
    prompting: Prompting = Prompting()
    skills: tuple[str, ...] = ()
    skill_folders: tuple[str, ...] = ()  # These real paths hold the user's skills, which may be read and run.
    subagents: tuple[Subagent, ...] = ()
    hooks: tuple[Hook, ...] = ()
    pinned_tools: tuple[str, ...] = ()
    only_tools: tuple[str, ...] = ()
    missing: tuple[Need, ...] = ()  # The executor finds these when the task starts.
    hosts: tuple[HostUse, ...] = ()
    max_turns: int = 200
    compact: CompactLevel = "auto"
    compact_threshold: float | None = None
    compact_summary: bool = True
    compact_target: float | None = None
    compact_keep: int = 0
    mask_from: int | None = None
    empty_retries: int = 2
    limits: Limits = Limits()
    mode: Mode = "agent"
    dry_run: bool = False
    features: Features = Features()
    policy: Policy = Policy()
    sandbox: Sandbox = Sandbox()
    shell: ShellKind = "bash"
    bash_version: str = ""  # It is that of this machine's bash, such as 3.2, if known.
    peer: str = ""
    reach: Reach = "full"
    added_folders: tuple[str, ...] = ()  # These are real paths, and none lies in another or in the project.

    @property
    def roots(self) -> tuple[str, ...]:
        """Returns the project's own folder, and then the added ones."""
        return (self.project, *self.added_folders)

    @property
    def owner(self) -> str:
        """Returns the project that keeps the task's session and its saved approvals."""
        return self.origin or self.project

    def root_of(self, path: str) -> str:
        """Returns the one of `roots` that a real path lies in, or nothing."""
        return next((root for root in self.roots if f"{path}/".startswith(root.rstrip("/") + "/")), "")

    @property
    def network_asks(self) -> bool:
        """Whether a command in the sandbox reaches only the hosts and ports that were approved."""
        return self.approvals == "auto" and not self.yolo and self.sandbox.network

    def shell_of(self, in_bash: bool) -> ShellKind:
        """Names the shell that runs a call of `bash`. Only the model's own lines are written for `shell`."""
        return "bash" if in_bash or self.direct else self.shell


class Webhook(Record, frozen=True, kw_only=True):
    """The address in `notify.url`, with the client's proxy and certificate `variables`."""

    url: str
    variables: dict[str, str] = {}


class Grant(Record, frozen=True, kw_only=True):
    """Holds what a task borrows from its client. It stays in memory, and the kernel never sees it.

    `environment` is for commands, and lacks the provider keys. `credentials` are by provider name.
    `provider_keys` are all such keys that the client knows of, used or not. `tool_keys` are for the
    executor's own use, such as a search service's. `host_settings` are what each other host needs, by its address.
    `host_variables` are the named values in those, among which the redactor looks for secrets.
    """

    environment: dict[bytes, bytes]
    credentials: dict[str, Credentials]
    provider_keys: tuple[str, ...] = ()
    redact_patterns: tuple[str, ...] = ()
    tool_keys: dict[str, str] = {}
    host_settings: dict[str, bytes] = {}
    host_variables: tuple[tuple[str, str], ...] = ()
    webhook: Webhook | None = None


class SessionChoice(Record, frozen=True, kw_only=True):
    """A session by number or name, else the project's active one if `rejoin`, else a new one.

    It becomes the active one, unless the task runs in the `background`. With `afresh`, the task gets nothing of an
    earlier one's shell or "always" approvals, even if a client has kept the session open.
    With `beside`, its tools run where that other session's do.
    """

    ref: str = ""
    rejoin: bool = False
    must_exist: bool = False
    title: str = ""
    background: bool = False
    afresh: bool = False
    beside: str = ""


FIRST, LAST = 8 * 2**20, 2**20  # the bytes that are kept of a longer input or output


class Attachment(Record, frozen=True, kw_only=True):
    """Text that comes with a prompt. `name` is empty for piped input.

    Of a longer text than the executor keeps, only the two ends are sent, and `skipped` counts the bytes between them.
    Only `data[start:end]` is shown. The rest is a margin, in which the redactor finds secrets that cross a cut.
    """

    name: str
    data: bytes
    skipped: int = 0
    start: int = 0
    end: int | None = None


class Submit(Message, frozen=True, kw_only=True):
    """A client starts a task. It chooses the `task` id, so a repeat starts nothing twice.

    With `follow`, it gets the events of a detached task too, from the first.
    """

    request: int
    task: str
    prompt: str
    choice: SessionChoice
    options: TaskOptions
    grant: Grant
    attachments: tuple[Attachment, ...] = ()
    images: tuple[Image, ...] = ()
    opening_calls: tuple[ToolCall, ...] = ()
    follow: bool = False


class Adopt(Message, frozen=True, kw_only=True):
    """An attached client sends a running task's grant again, after a new supervisor has started."""

    task: str
    options: TaskOptions
    grant: Grant


class Delegate(Message, frozen=True, kw_only=True):
    """Lends the grant of the task `parent` to its subagent. The answer is `Granted`."""

    parent: str
    task: str
    options: TaskOptions


class TaskContext(Message, frozen=True, kw_only=True):
    """Tells a tool host how a task runs. It precedes the task's first call after each `Ready`."""

    task: str
    options: TaskOptions
    environment: dict[bytes, bytes]
    exports: dict[bytes, bytes | None] = {}
    tool_keys: dict[str, str] = {}
    settings: bytes = b""


class Prepare(Message, frozen=True, kw_only=True):
    """Asks the executor for a briefed task's instruction files and overview, and to cut its attachments to size."""

    task: str
    prompt: str = ""
    attachments: tuple[Attachment, ...] = ()


class Prepared(Message, frozen=True, kw_only=True):
    """The answer to `Prepare`, before redaction. `attachments` match those sent; `failure` stops the task's start.

    `known_secrets` are never shown: they teach the redactor the values in the project's `.env` files.
    """

    task: str
    instructions: Text = ()
    attachments: tuple[Text, ...] = ()
    failure: Text = ()
    known_secrets: Text = ()
    missing: tuple[Need, ...] = ()
    overview: dict[str, Text] = {}
    for_quoted: dict[str, Text] = {}  # These are the instructions for the files that the overview quotes.
    notices: tuple[str, ...] = ()  # These tell the user of what was left out, such as instructions or tools.


class GrantHandle(Record, frozen=True, kw_only=True):
    """The kernel's stand-in for a grant. `stamp` tells a grant from an earlier one for the same task."""

    task: str
    project: str
    stamp: str


class StartTask(Message, frozen=True, kw_only=True):
    """`Submit`, redacted, with the instruction files. `attached` holds the attachments' text.

    `notices` are for the user. `overview` has the parts of the project's overview, each by a key.
    """

    client: str
    request: int
    grant: GrantHandle
    prompt: str
    attached: str
    attached_files: tuple[str, ...] = ()
    instructions: str
    choice: SessionChoice
    options: TaskOptions
    images: tuple[Image, ...] = ()
    notices: tuple[str, ...] = ()
    overview: dict[str, str] = {}
    opening_calls: tuple[ToolCall, ...] = ()
    for_quoted: dict[str, str] = {}
    left_out: tuple[str, ...] = ()  # These notices are not repeated while the session stays open.
    follow: bool = False


class Granted(Message, frozen=True):
    """A task that waited for a grant has one."""

    grant: GrantHandle


class StartupSnapshot(Message, frozen=True, kw_only=True):
    """Passes on `Announce`, with the tasks that hold a grant. The kernel then resumes those tasks."""

    host: str
    tools: tuple[ToolSpec, ...]
    sandbox: str
    grants: tuple[GrantHandle, ...]


class Notify(Message, frozen=True, kw_only=True):
    """A task waits or has ended, and nobody watches it. The redactor drops this if its grant has no webhook."""

    task: str
    text: str


class PostNotice(Message, frozen=True, kw_only=True):
    """`Notify`, redacted, for the gateway to post. Nothing answers it."""

    webhook: Webhook
    text: str


class EndTask(Message, frozen=True, kw_only=True):
    """A task is over: its grant is dropped and its model request closed. With `kill`, all its processes end.

    `at` is when its clients were first told, so that later changes to files are not counted as the task's.
    """

    session: str
    task: str
    stamp: str
    kill: bool
    at: float | None = None


class LiveTasks(Message, frozen=True, kw_only=True):
    """Lists what is still open, for those that missed an `EndTask` or `CloseSession`. The redactor adds tasks."""

    sessions: frozenset[str]
    tasks: frozenset[str] = frozenset()


class CloseSession(Message, frozen=True):
    """A session has no task and no client: its jobs end, and the gateway forgets its history."""

    session: str
