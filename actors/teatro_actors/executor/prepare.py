"""What a task starts with: the instruction files, and its attachments cut to size."""

from msgspec.structs import replace

from teatro_actors.executor import instruction_text, skills
from teatro_actors.executor.excerpts import head_and_tail, shares
from teatro_actors.executor.spool import Spool, Spools
from teatro_actors.executor.tool import text
from teatro_core.messages.requests import CutAttachments
from teatro_core.messages.tasks import Attachment, TaskOptions
from teatro_core.messages.tools import Excerpt, Text
from teatro_core.runtime.home import Home
from teatro_core.util.project import is_within
from teatro_lib.other_agents.instructions import Instructions
from teatro_lib.policy.rules import is_disabled
from teatro_lib.toolkit.text import explain

MAX_ATTACHMENTS_SIZE = 400_000


def wants_overview(options: TaskOptions) -> bool:
    """The user's home folder is no project, and is too private to list unasked."""
    if options.lean or options.direct or options.only_tools or options.mode == "chat":
        return False
    if options.policy.home and is_within(options.policy.home, options.folder):
        return False
    return "overview" not in options.omitted_prompts and not is_disabled("read_file", options.policy)


def system_instructions(home: Home, options: TaskOptions, files: Instructions) -> Text:
    from_files, on_skills = instruction_text.at_start(files, options), skills.instructions(home, options)
    return text(*from_files, "\n", *on_skills) if from_files and on_skills else from_files + on_skills


def attachments(spools: Spools, options: TaskOptions, given: tuple[Attachment, ...]) -> tuple[Text, ...]:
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
        texts = attachments(spools, options, given)
    except OSError as error:  # A long text could not be kept on the disk.
        texts = tuple(text(f"[It could not be attached. {explain(error)}]") for _ in given)
    names = tuple(replace(each, data=b"") for each in given)
    return replace(request, steer=replace(request.steer, attachments=names), texts=texts)
