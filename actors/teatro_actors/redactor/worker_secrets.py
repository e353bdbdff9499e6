"""Keeps secrets from workers. A worker's paths carry its name, so that none passes for a file at home."""

from msgspec.structs import replace

from teatro_core.messages.live import RawOutput
from teatro_core.messages.tools import InspectCall, RawInspection, RawResult, RunCall, SecretUse, Text
from teatro_core.util.project import is_within


def marked(answer: RawResult | RawInspection | RawOutput, worker: str) -> RawResult | RawInspection | RawOutput:
    def mark(text: Text) -> Text:
        return tuple(replace(part, source=worker + part.source) if part.source else part for part in text)

    if isinstance(answer, RawOutput):
        return replace(answer, lines=replace(answer.lines, source=""), known_secrets=mark(answer.known_secrets))
    if isinstance(answer, RawInspection):
        return replace(answer, diff=mark(answer.diff), failure=mark(answer.failure))
    return replace(answer, output=replace(answer.output, text=mark(answer.output.text), diff=mark(answer.output.diff)))


def uses_there(uses: tuple[SecretUse, ...], worker: str, project: str) -> tuple[SecretUse, ...]:
    """Only a secret in the worker's own files counts as the project's, so sending it any other one asks first."""

    def seen_from_there(use: SecretUse) -> SecretUse:
        sources = tuple(path.removeprefix(worker) for path in use.sources if path.startswith(worker))
        is_own = bool(project) and any(is_within(path, project) for path in sources)
        return replace(
            use, sources=sources, kind="vault" if use.kind == "vault" else "project" if is_own else "elsewhere"
        )

    return tuple(map(seen_from_there, uses))


def with_secrets(request: InspectCall | RunCall, restored: str, uses: tuple[SecretUse, ...]) -> InspectCall | RunCall:
    """An inspection comes before the approval, so it shows a worker only the values that the worker already has."""
    whole = replace(request, call=replace(request.call, arguments=restored))
    if all(use.sources for use in uses):
        return whole
    return replace(whole, intent=None) if isinstance(whole, RunCall) else request  # That intent was of other text.
