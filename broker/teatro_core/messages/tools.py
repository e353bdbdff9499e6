"""Between the kernel and a tool host, always through the redactor."""

from typing import ClassVar, Literal

from msgspec import Struct

from teatro_core.messages.base import Message, Record
from teatro_core.messages.model import Image, ToolCall, ToolDefinition
from teatro_core.messages.policy import ApprovalLevel, Mode

MARGIN = 16 * 1024  # It is twice the longest secret that is recognised, an 8192-bit private key.
OPEN_TABS = "tabs"  # Among an intent's sites, it stands for the list of a browser's tabs.

Effect = Literal["none", "read", "write", "execute"]
Trait = Literal[
    "at_home",  # It needs what no worker has, such as keys or the repository, or it takes part in the gate.
    "shell",  # Its command decides whether it changes anything.
    "git",  # The gate judges it as the git command that it stands for.
    "publishes",  # It sends the project's content to others.
    "fetches",  # It asks, since data leaves the machine, but it changes nothing.
    "browser",  # The gate judges the sites that it would use.
    "isolated",  # Its browser holds none of the user's logins, so the gate lets it reach the target origins.
    "runs_project",  # It runs the project's own programs.
    "applies_plan",  # It applies the staged changes and ends plan mode, which only the user allows.
    "discards_plan",  # It drops the staged changes.
    "gated",  # It is hidden, and the user's rules bind it all the same.
    "top_level",  # A subagent may not call it.
    "verbatim",  # Placeholders in its arguments are never restored.
    "vision",  # The vision model puts its picture into words.
    "reads_files",  # Compaction keeps its latest result for each file.
    "unmasked",  # Its result is instructions or a report, so compaction does not mask it as old output.
    "subagent",  # The kernel runs it as a task of its own. Unless it only reads, that task gets a checkout.
    "recalls",  # It takes a handle. The kernel answers for the handles of the history.
    "speaks",  # It speaks to the user, so its final answer runs last, and a digest keeps what it said.
    "wraps_calls",  # Its arguments hold a call of another tool, which takes its place.
    "runs_hooks",  # The audit trail records its event and its verdict.
    "waits",  # It lets time pass, so the same failure after it is no sign of a loop.
    "unaudited",  # The audit trail leaves it out.
    "no_checkpoint",  # It keeps its own record of what it changes, or it runs in a copy.
    "restores",  # It takes files back, which every session of the project is then told.
    "moves_code",  # It renames or moves code, so an old error may come back in other words.
]
Need = Literal["repository", "gh", "language_server", "search_key"]
OfferAnswer = Literal["begun", "returned"]
ToolVerdict = Literal["stop", "deny", "error", "ask", "allow", "pass", "fail", "undecided"]


def call_key(turn: int, call_id: str) -> str:
    """Names a call within its session. Some providers use the same ids in every reply."""
    return f"{turn}:{call_id}"


class ToolSpec(Record, frozen=True, kw_only=True):
    """A tool as its host announces it. `paths`, `commands` and `urls` name the arguments of each kind.

    A `hidden` tool is called by the kernel or by a client, and never by a model.
    `traits` say how the gate and the loop treat it. The kernel drops those of tools that a server offers.
    """

    definition: ToolDefinition
    effect: Effect
    paths: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()
    urls: tuple[str, ...] = ()
    hidden: bool = False
    grammar: str = ""  # Its definition gets this only for a model that was trained to write it.
    traits: tuple[Trait, ...] = ()
    needs: tuple[Need, ...] = ()  # The model is not told of the tool while one of these is missing.


class Excerpt(Record, frozen=True, kw_only=True):
    """Raw bytes, of which `data[start:end]` is shown.

    The rest is a margin, in which the redactor finds secrets that cross a cut; an empty span only teaches it the
    secrets in `data`. After redacting, it cuts lines to `longest_line` characters and numbers them from `first_line`.
    `source` is the real path of the file that the bytes came from.
    `cuts` are rising offsets at which an edit by line number would split `data`. None may lie inside a secret.
    """

    data: bytes
    start: int = 0
    end: int | None = None
    first_line: int | None = None
    longest_line: int | None = None
    source: str = ""
    cuts: tuple[int, ...] = ()


Text = tuple[Excerpt, ...]


class Passage(Record, frozen=True, kw_only=True):
    """Raw text that must hold no secret, since it is to be committed or published. Only the redactor reads it.

    In a piece of a patch, `lines` holds the number of each line in its file, or 0 for a line that is only context.
    """

    name: str
    data: bytes
    lines: tuple[int, ...] = ()
    source: str = ""


class Output(Record, frozen=True, kw_only=True):
    """A tool's result before redaction. The model gets `text`, joined as it is, and `images`; clients show `diff`.

    `exit_code` is given when a command ran to its end. `notices` are for the user, and the model does not get them.
    `verdict` is given by a tool that judges something: the user's hooks, or the check of a page or of an edit's syntax.
    With `no_checkpoint`, nothing ran, since the level of approvals counted on a checkpoint that could not be taken.
    `blocked` says that a command has failed after a connection that nobody was there to approve.
    """

    text: Text
    error: bool = False
    diff: Text = ()
    images: tuple[Image, ...] = ()
    exit_code: int | None = None
    notices: tuple[str, ...] = ()
    screened: tuple[Passage, ...] = ()  # The redactor adds a line to `text` for each secret in these.
    verdict: ToolVerdict | None = None
    no_checkpoint: bool = False
    blocked: str = ""
    instructions: dict[str, Text] = {}  # These hold for the files that the call touched. See `RunCall`.


class Intent(Record, frozen=True, kw_only=True):
    """The real paths that a call would touch. `digest` stands for the content that its diff was made from.

    `sites` are the origins that a browser would read or act on. An `unredactable` result is a picture.
    `addresses` are those of its pages that a deny or require-confirm rule names.
    With `runs_script`, it runs the model's own code in a page.
    With `is_own_server`, its address leads to a server that the session's commands have started.
    `beyond_undo` names the kind of thing, among what it would delete or replace, that no checkpoint holds.
    `own_scratch` means that its paths outside the project are all temporary files of the session's own.
    `unscanned` means that it publishes more than can be searched for secrets.
    """

    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    digest: str = ""
    sites: tuple[str, ...] = ()
    unredactable: bool = False
    addresses: tuple[str, ...] = ()
    runs_script: bool = False
    is_own_server: bool = False
    beyond_undo: str = ""
    own_scratch: bool = False
    unscanned: bool = False


class SecretUse(Record, frozen=True, kw_only=True):
    """A placeholder in a call. `sources` are the files in which its value was seen.

    `allowed` means that `vault allow` covers this use. `sites` are those to which a browser would give the value.
    """

    label: str
    kind: Literal["project", "elsewhere", "vault"]
    sources: tuple[str, ...] = ()
    allowed: bool = False
    sites: tuple[str, ...] = ()


class InspectCall(Message, frozen=True, kw_only=True):
    """Asks what a call would do. Nothing is changed. `folder` is where the session's shell stands.

    `words` are a command's arguments that name files, as the shell would see them before `~` and globs are expanded.
    The host resolves them from `folder` into the intent's `reads`.
    """

    session: str
    task: str
    turn: int
    call: ToolCall
    folder: str
    words: tuple[str, ...] = ()
    staged: bool = False
    address: str = "executor"
    visible_calls: frozenset[str] | None = None
    approvals: ApprovalLevel | None = None
    yolo: bool | None = None


class RawInspection(Message, frozen=True, kw_only=True):
    """The host's answer to `InspectCall`, or with `offer` to `OfferCall`. `failure` is why the call cannot succeed.

    `pages` has, for each step of a browser's call, the address of the page that gets its text. It is empty for a step
    that could send its text anywhere.
    """

    session: str
    task: str
    call_id: str
    intent: Intent
    diff: Text = ()
    failure: Text = ()
    offer: OfferAnswer | None = None
    published: tuple[Passage, ...] = ()
    pages: tuple[str, ...] = ()


class Inspection(Message, frozen=True, kw_only=True):
    """`RawInspection`, redacted, with the secrets that the call would use. `leaks` are where it would publish one.

    `secret_files` are those, among or below a command's reads, that hold a secret. `path_values` has the text of each
    placeholder that stands in one of the call's paths, for the gate alone.
    """

    session: str
    call_id: str
    intent: Intent = Intent()
    diff: str = ""
    failure: str = ""
    secrets: tuple[SecretUse, ...] = ()
    offer: OfferAnswer | None = None
    leaks: tuple[str, ...] = ()
    secret_files: tuple[str, ...] = ()
    path_values: dict[str, str] = {}


class RunCall(Message, frozen=True, kw_only=True):
    """Runs an approved call, unless it no longer matches `intent`.

    A repeated call is not run again: the host repeats its result, which it keeps until a later `turn` acknowledges
    it. A host that is not `host` has restarted: it repeats a read, and reports any other outcome as unknown.
    A command runs outside the sandbox only with `unconfined`, which the gate alone sets. With `staged`, changes to
    files are held back for the user's approval. With `verbatim`, placeholders stay as they are.
    A model's write comes with `visible_calls`: the reads and writes that its history still holds, each as `TURN:ID`.
    With `needs_checkpoint`, the call may write to the project without passing the executor. See `HostCall`.
    A model's call comes with `known_instructions`, the keys of those in its history. The result brings any others.
    `approvals` and `yolo` can change while a task runs, so they replace those of its options.
    The redactor gives the browser `secret_values`, by placeholder, so that it can keep each on its site.
    """

    session: str
    task: str
    turn: int
    call: ToolCall
    folder: str
    host: str
    intent: Intent | None = None
    unconfined: bool = False
    staged: bool = False
    verbatim: bool = False
    address: str = "executor"
    changes_nothing: bool = False
    visible_calls: frozenset[str] | None = None
    needs_checkpoint: bool = False
    known_instructions: frozenset[str] | None = None
    approvals: ApprovalLevel | None = None
    yolo: bool | None = None
    secret_values: dict[str, str] = {}


class VerdictInputs(Record, frozen=True, kw_only=True):
    """All that went into a verdict besides the call, its paths and the task's options. `reason` is the verdict's."""

    words: tuple[str, ...]
    mode: Mode
    yolo: bool
    granted: tuple[str, ...]
    exported: tuple[str, ...]
    reason: str


class OfferCall(RunCall, frozen=True, kw_only=True):
    """A call for a worker that the gate allowed by its paths as they are written, which `intent` holds.

    The worker answers with its inspection, and goes on to run the call only if the real paths get the same verdict.
    Once it has returned an offer, it returns each repeat.
    """

    premise: VerdictInputs


class RawResult(Message, frozen=True, kw_only=True):
    """The host's answer to `RunCall`. `folder` and `exports` (null for unset) are given when a command changed them."""

    session: str
    task: str
    call_id: str
    output: Output
    folder: str | None = None
    exports: dict[bytes, bytes | None] | None = None


class CallResult(Message, frozen=True, kw_only=True):
    """`RawResult`, redacted. `exported` names the variables that the command changed."""

    session: str
    call_id: str
    text: str
    error: bool = False
    diff: str = ""
    images: tuple[Image, ...] = ()
    folder: str | None = None
    exported: tuple[str, ...] = ()
    no_checkpoint: bool = False
    blocked: str = ""
    exit_code: int | None = None
    notices: tuple[str, ...] = ()
    verdict: ToolVerdict | None = None
    instructions: dict[str, str] = {}


class Announce(Message, frozen=True, kw_only=True):
    """A host's tools, sent after each `Ready`. `host` is new with each of its processes.

    `sandbox` names the mechanism that confines its commands, and is empty if the system has none.
    """

    host: str
    tools: tuple[ToolSpec, ...]
    sandbox: str = ""


class Arguments(Struct, frozen=True, forbid_unknown_fields=True):
    """The base of a tool's arguments. A subclass's docstring is the description that the model reads."""

    grammar: ClassVar[str] = ""  # See `ToolDefinition`.
