"""What a task starts with: the instruction files, the known secrets, the overview, and its attachments cut to size."""

from msgspec.structs import replace

from teatro_actors.executor import instruction_text, skills
from teatro_actors.executor.dotenv_files import DotenvFiles
from teatro_actors.executor.excerpts import head_and_tail, shares
from teatro_actors.executor.overview.part import Part
from teatro_actors.executor.spool import Spool, Spools
from teatro_actors.executor.tool import text
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.requests import CutAttachments
from teatro_core.messages.tasks import Attachment, Prepare, Prepared, TaskOptions
from teatro_core.messages.tools import Excerpt, Text
from teatro_core.runtime.home import Home
from teatro_core.util.project import is_within
from teatro_lib.other_agents.instructions import Instructions
from teatro_lib.policy.rules import is_disabled
from teatro_lib.toolkit.text import explain

MAX_ATTACHMENTS_SIZE = 400_000


def for_task(
    request: Prepare,
    workspace: Workspace,
    origin: TaskOptions,
    own_dotenv: DotenvFiles,
    spools: Spools,
    has_files: bool,
) -> tuple[Prepared, Instructions | None]:
    """The task starts with the instructions and secrets of `origin`, which need no copy."""
    from teatro_actors.executor import availability

    home, options = workspace.home, workspace.options
    dotenv_files = [own_dotenv] if origin is options else [own_dotenv, DotenvFiles(origin)]
    try:
        files = instruction_text.read(home, origin, workspace.environment)
        prepared = Prepared(
            task=request.task,
            instructions=_system_instructions(home, options if has_files else origin, files) if files else (),
            attachments=_attachments(spools, options, request.attachments),
            known_secrets=tuple(excerpt for each in dotenv_files for excerpt in each.at_start()),
            missing=() if options.direct else availability.missing(replace(workspace, options=origin)),
        )
    except Exception as error:
        return Prepared(task=request.task, failure=explain(error)), None
    return prepared, files


def with_overview(
    prepared: Prepared, parts: list[Part], files: Instructions | None, dotenv_files: DotenvFiles, options: TaskOptions
) -> Prepared:
    prepared = replace(prepared, overview={part.key: part.text for part in parts})
    if quoted := [part.quote.path for part in parts if part.quote]:
        nested = dotenv_files.changes()  # The code may hold a value of theirs.
        prepared = replace(prepared, known_secrets=prepared.known_secrets + nested)
        if files:  # The model may edit what the overview quotes, without reading it first.
            prepared = replace(prepared, for_quoted=instruction_text.for_files(quoted, files, options))
    return prepared


def wants_overview(options: TaskOptions) -> bool:
    """The user's home folder is no project, and is too private to list unasked."""
    if options.lean or options.direct or options.only_tools or options.mode == "chat":
        return False
    if options.policy.home and is_within(options.policy.home, options.folder):
        return False
    return "overview" not in options.omitted_prompts and not is_disabled("read_file", options.policy)


def _system_instructions(home: Home, options: TaskOptions, files: Instructions) -> Text:
    from_files, on_skills = instruction_text.at_start(files, options), skills.instructions(home, options)
    return text(*from_files, "\n", *on_skills) if from_files and on_skills else from_files + on_skills


def _attachments(spools: Spools, options: TaskOptions, given: tuple[Attachment, ...]) -> tuple[Text, ...]:
    if not given:
        return ()
    limit = min(MAX_ATTACHMENTS_SIZE, 2 * options.models[0].context_window)
    sizes = [len(each.data[each.start : each.end]) for each in given]
    texts = []
    for each, size, share in zip(given, sizes, shares(sizes, limit), strict=True):
        if size <= share:
            texts.append(text(Excerpt(data=each.data, start=each.start, end=each.end)))
        else:
            spool = Spool.holding(spools, options.project, each.data, each.skipped)
            texts.append(head_and_tail(spools, spool, share, each.start, each.end))
    return tuple(texts)


def for_steer(spools: Spools, options: TaskOptions, request: CutAttachments) -> CutAttachments:
    given = request.steer.attachments
    try:
        texts = _attachments(spools, options, given)
    except OSError as error:  # A long text could not be kept on the disk.
        texts = tuple(text(f"[It could not be attached. {explain(error)}]") for _ in given)
    names = tuple(replace(each, data=b"") for each in given)
    return replace(request, steer=replace(request.steer, attachments=names), texts=texts)
