"""Builds the redacted messages that the kernel gets in place of raw ones."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from teatro_actors.redactor import browser_secrets, paths, settings_secrets
from teatro_actors.redactor.screening import secret_places
from teatro_core.messages import hosts, tasks, tools
from teatro_core.messages.base import Message
from teatro_core.messages.model import AskModel, ModelFailed, ToolCall
from teatro_core.messages.requests import Steer
from teatro_core.messages.subagents import Subagent
from teatro_core.runtime.errors import TeatroError, UsageError
from teatro_core.util.project import is_within
from teatro_lib.secrets.engine import CutSecretError, RedactionScope
from teatro_lib.secrets.placeholders import placeholder

FromHost = hosts.OfferTools | hosts.HostNotice | hosts.HostQuestion
MAX_VAULT_NAMES = 30
CUTS_SECRET = "Nothing was changed: a line number would cut through a secret of several lines. Use find for it."


class Inspected(NamedTuple):
    """`path_values` has the text of each placeholder in the shell's folder, or in a path that the call names."""

    uses: tuple[tools.SecretUse, ...]
    path_values: dict[str, str]
    is_shell: bool
    call: ToolCall


def start(
    prepared: tasks.Prepared, client: str, submit: tasks.Submit, handle: tasks.GrantHandle, scope: RedactionScope
) -> tasks.StartTask:
    if prepared.failure:
        raise TeatroError(scope.render(prepared.failure))
    scope.render(prepared.known_secrets)
    # A secret that one of the quoted files gives away must be masked in all of the overview.
    scope.render(tuple(excerpt for text in prepared.overview.values() for excerpt in text if excerpt.source))
    overview = {key: scope.render(text).rstrip("\n") for key, text in prepared.overview.items()}
    instructions = scope.render_many(prepared.instructions)
    attached = attachments(submit.attachments, prepared.attachments, scope)
    prompt = _redacted_json(submit.prompt, scope) if submit.options.direct else scope.redact(submit.prompt)
    if scope.vault_names and not (submit.options.direct or submit.options.mode == "chat"):
        overview["vault"] = _vault_note(scope.vault_names, prompt)
    choice = replace(submit.choice, ref=scope.scrub(submit.choice.ref), title=scope.redact(submit.choice.title))
    uses = tuple(replace(use, note=scope.redact(use.note)) for use in submit.options.hosts)
    options = settings_secrets.withheld(submit.options, scope)
    return tasks.StartTask(
        client=client,
        request=submit.request,
        grant=handle,
        prompt=prompt,
        attached=attached,
        attached_files=file_names(submit.attachments, scope),
        overview=overview,
        for_quoted={key: scope.render(text) for key, text in prepared.for_quoted.items()},
        instructions=instructions,
        choice=choice,
        options=replace(
            options,
            missing=prepared.missing,
            hosts=uses,
            subagents=_described(options.subagents, scope),
            prompting=_prompting(submit.options.prompting, scope),
        ),
        images=submit.images,
        follow=submit.follow,
        opening_calls=tuple(replace(x, arguments=_redacted_json(x.arguments, scope)) for x in submit.opening_calls),
        notices=tuple(map(scope.redact, _shortened(submit.attachments, prepared.attachments))),
        left_out=(*map(scope.redact, prepared.notices), *scope.take_warnings()),
    )


def _vault_note(names: list[str], prompt: str) -> str:
    """Of a large vault, it lists first the entries that the user names."""
    words = prompt.lower()
    listed = sorted(names, key=lambda name: name.lower() not in words)[:MAX_VAULT_NAMES]
    more = f" and {len(names) - len(listed)} more" if len(names) > len(listed) else ""
    return f"The user's vault, for use only when asked: {', '.join(map(placeholder, sorted(listed)))}{more}."


def attachments(given: tuple[tasks.Attachment, ...], texts: tuple[tools.Text, ...], scope: RedactionScope) -> str:
    return "".join(
        f"{f'File {scope.redact(each.name)}' if each.name else 'Piped input'}:\n{scope.render(text)}\n---\n"
        for each, text in zip(given, texts, strict=True)
    ).removesuffix("\n")


def file_names(given: tuple[tasks.Attachment, ...], scope: RedactionScope) -> tuple[str, ...]:
    return tuple(scope.redact(each.name) for each in given if each.name)


def steer(given: Steer, texts: tuple[tools.Text, ...], scope: RedactionScope) -> Steer:
    return replace(
        given,
        attachments=(),
        attached=attachments(given.attachments, texts, scope),
        attached_files=file_names(given.attachments, scope),
        notices=tuple(map(scope.redact, _shortened(given.attachments, texts))),
    )


def _prompting(given: tasks.Prompting, scope: RedactionScope) -> tasks.Prompting:
    if schema := given.output_schema:
        schema = msgspec.json.encode(_by_value(msgspec.json.decode(schema), scope.redact)).decode()
        if schema != given.output_schema:  # With a placeholder it would be another schema.
            raise UsageError("The output schema holds a secret, which the model must not see. Take it out.")
    system, appended = given.system and scope.redact(given.system), given.appended and scope.redact(given.appended)
    return replace(given, system=system, appended=appended)


def result(raw: tools.RawResult, options: tasks.TaskOptions, scope: RedactionScope) -> tools.CallResult:
    exported = tuple(scope.scrub(name.decode(errors="replace")) for name in raw.exports or ())
    output, folder = raw.output, raw.folder and paths.masked(raw.folder, options, scope)
    text, diff = scope.render(output.text), scope.render(output.diff)
    if output.screened:
        text += "".join(f"{place}: a secret\n" for place in secret_places(output.screened, scope))
    return tools.CallResult(
        session=raw.session,
        call_id=raw.call_id,
        text=text,
        error=output.error,
        diff=diff,
        images=output.images,
        folder=folder,
        exported=exported,
        exit_code=output.exit_code,
        verdict=output.verdict,
        no_checkpoint=output.no_checkpoint,
        blocked=output.blocked and scope.redact(output.blocked),
        instructions={scope.scrub(key): scope.render(text) for key, text in output.instructions.items()},
        notices=(*map(scope.redact, output.notices), *scope.take_warnings()),
    )


def inspection(
    raw: tools.RawInspection, inspected: Inspected, options: tasks.TaskOptions, scope: RedactionScope
) -> tools.Inspection:
    try:
        diff, failure = scope.render(raw.diff), scope.render(raw.failure)  # These come first, as they teach secrets.
    except CutSecretError:
        diff, failure = "", CUTS_SECRET
    known = sorted(scope.secret_files) if inspected.is_shell else []
    with_secrets = [path for path in known if any(is_within(path, read) for read in raw.intent.reads)]
    reads, writes, secret_files = (
        tuple(paths.masked(path, options, scope) for path in real)
        for real in (raw.intent.reads, raw.intent.writes, with_secrets)
    )
    addresses = tuple(map(scope.scrub, raw.intent.addresses))
    leaks = secret_places(raw.published, scope) if raw.published else ()
    if raw.pages and raw.published:
        leaks = tuple(dict.fromkeys((*leaks, *browser_secrets.secret_uploads(raw.published, scope))))
    return tools.Inspection(
        session=raw.session,
        call_id=raw.call_id,
        intent=replace(raw.intent, reads=reads, writes=writes, addresses=addresses),
        diff=diff,
        failure=failure,
        secrets=browser_secrets.uses_on_pages(inspected.uses, inspected.call, raw.pages, scope),
        offer=raw.offer,
        leaks=leaks,
        secret_files=secret_files,
        path_values=inspected.path_values | paths.values_in(reads + writes, scope),
    )


def from_host(sender: str, news: FromHost, scope: RedactionScope) -> Message:
    if isinstance(news, hosts.OfferTools):
        specs = msgspec.convert(_scrubbed(msgspec.to_builtins(news.tools), scope), tuple[tools.ToolSpec, ...])
        return replace(news, address=sender, note=scope.redact(news.note), tools=specs)
    if isinstance(news, hosts.HostQuestion):
        news = replace(news, options=tuple(map(scope.redact, news.options)), scope=scope.redact(news.scope))
    return replace(news, text=scope.redact(news.text))


def channel_event(event: hosts.MaskEvent, scope: RedactionScope) -> hosts.MaskEvent:
    """A key can give its value away, so the JSON is searched whole too: first to learn, and last for what is left."""
    scope.blank(event.params)
    params = msgspec.json.encode(_by_value(msgspec.json.decode(event.params), scope.blank)).decode()
    with suppress(msgspec.DecodeError):
        params = msgspec.json.encode(msgspec.json.decode(scope.blank(params))).decode()
    return replace(event, params=params)


def failure(message: Any, text: str) -> Message | None:
    """Returns what the kernel gets in place of a message that could not pass, if it waits for an answer."""
    match message:
        case hosts.Sync():
            return hosts.Synced(task=message.task, mark=message.mark, failure=text)
        case AskModel(session=session, task=task) | ModelFailed(session=session, task=task):
            return ModelFailed(session=session, task=task, request=message.request, kind="other", text=text)
        case tools.InspectCall():
            return tools.Inspection(session=message.session, call_id=message.call.id, failure=text)
        case tools.RawInspection():
            return tools.Inspection(session=message.session, call_id=message.call_id, failure=text, offer=message.offer)
        case tools.RunCall():
            return tools.CallResult(session=message.session, call_id=message.call.id, text=text, error=True)
        case tools.RawResult():  # The model must not take it that nothing happened.
            text = f"The call ran, but its result cannot be shown. {text}"
            return tools.CallResult(session=message.session, call_id=message.call_id, text=text, error=True)
    return None


def _redacted_json(text: str, scope: RedactionScope) -> str:
    return msgspec.json.encode(_by_value(msgspec.json.decode(text), scope.redact)).decode()


def _described(subagents: tuple[Subagent, ...], scope: RedactionScope) -> tuple[Subagent, ...]:
    """Most descriptions hold no secret, which one pass shows."""
    text = "\n".join(f"{each.name}\n{each.description}" for each in subagents)
    if not subagents or scope.redact(text) == text:
        return subagents
    return tuple(replace(x, name=scope.redact(x.name), description=scope.redact(x.description)) for x in subagents)


def _scrubbed(value: Any, scope: RedactionScope) -> Any:
    """Most plain data has no secret, which one pass shows."""
    text = msgspec.json.encode(value).decode()
    return value if scope.scrub(text) == text else _by_value(value, scope.scrub)


def _by_value(value: Any, mask: Callable[[str], str]) -> Any:
    """Masks each value by itself. In JSON text a placeholder could break the syntax, or hide an escaped secret."""
    if isinstance(value, dict):
        return {mask(key): _by_value(item, mask) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_by_value(item, mask) for item in value]
    text = value if isinstance(value, str) else msgspec.json.encode(value).decode()  # A number can be a secret too.
    return value if (masked := mask(text)) == text else masked


def _shortened(given: tuple[tasks.Attachment, ...], texts: tuple[tools.Text, ...]) -> Iterator[str]:
    """A text of several excerpts is the two ends of its attachment."""
    for each, text in zip(given, texts, strict=True):
        if each.skipped:
            yield _dropped(each)
        elif each.name and len(text) > 1:
            yield f"{each.name} is too long to attach whole. The model gets its two ends, and can look up the rest."


def _dropped(given: tasks.Attachment) -> str:
    return (
        f"{given.skipped:,} bytes in the middle of {given.name or 'the piped input'} were dropped, and the model "
        "cannot read them. To have all of it searched, name a file in the goal instead."
    )
